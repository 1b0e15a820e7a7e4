"""A config's training, validation and test data."""
