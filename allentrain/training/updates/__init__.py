"""The one update, from a group of batches to a step of the optimizers."""
