"""The typed schema, presets, overrides and validation."""
