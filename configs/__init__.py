"""Presets: a size, or a recipe at a size."""
