"""A label for two texts."""
