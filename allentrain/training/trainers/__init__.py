"""Variants of the trainer. None has a loop, a backward pass, an optimizer step or a collective of its own."""
