"""A dependency tree for a sentence."""
