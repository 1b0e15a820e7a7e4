"""A run's state, and its copies on disk."""
