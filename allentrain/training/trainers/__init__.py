"""Variants of the trainer. None has a loop, a backward pass, an optimizer step or a collective of its own."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.training.trainers.component_wise import ComponentWiseTrainer
    from allentrain.training.trainers.gan import GanTrainer
    from allentrain.training.trainers.multitask import MultiTaskTrainer
    from allentrain.training.trainers.reptile import ReptileTrainer
    from allentrain.training.trainers.semi_supervised import SemiSupervisedTrainer
    from allentrain.training.trainers.turns import TurnTrainer
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "ComponentWiseTrainer",
    "GanTrainer",
    "MultiTaskTrainer",
    "ReptileTrainer",
    "SemiSupervisedTrainer",
    "TurnTrainer",
]
