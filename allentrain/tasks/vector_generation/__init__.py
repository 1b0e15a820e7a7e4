"""New vectors like those of the data."""
