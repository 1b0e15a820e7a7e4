"""Variants of the trainer. None has a loop, a backward pass, an optimizer step or a collective of its own."""

from allentrain.training.trainers.semi_supervised import SemiSupervisedTrainer

__all__ = ["SemiSupervisedTrainer"]
