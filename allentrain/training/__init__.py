"""The trainer, its parts, and its variants."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.training.callbacks import TrainerCallback
    from allentrain.training.checkpoints.checkpointer import Checkpointer
    from allentrain.training.gradient_descent import GradientDescentTrainer
    from allentrain.training.loop.control import TrainingInterrupted
    from allentrain.training.trainer import NoOpTrainer, Trainer
    from allentrain.training.updates.optimization import Optimization, TrainingDiverged
    from allentrain.training.updates.updater import BatchGroup, Update
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "BatchGroup",
    "Checkpointer",
    "GradientDescentTrainer",
    "NoOpTrainer",
    "Optimization",
    "Trainer",
    "TrainerCallback",
    "TrainingDiverged",
    "TrainingInterrupted",
    "Update",
]
