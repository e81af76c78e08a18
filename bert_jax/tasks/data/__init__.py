"""Labelled files as examples: readers, presets and splits. Nothing here needs JAX."""
