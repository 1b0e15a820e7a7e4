"""Variants of the trainer. None has a loop, a backward pass, an optimizer step or a collective of its own."""

from allentrain.training.trainers.component_wise import ComponentWiseTrainer
from allentrain.training.trainers.gan import GanTrainer
from allentrain.training.trainers.multitask import MultiTaskTrainer
from allentrain.training.trainers.reptile import ReptileTrainer
from allentrain.training.trainers.semi_supervised import SemiSupervisedTrainer
from allentrain.training.trainers.turns import TurnTrainer

__all__ = [
    "ComponentWiseTrainer",
    "GanTrainer",
    "MultiTaskTrainer",
    "ReptileTrainer",
    "SemiSupervisedTrainer",
    "TurnTrainer",
]
