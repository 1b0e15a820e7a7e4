"""The trainer, its parts, and its variants."""

from allentrain.training import trainers
from allentrain.training.callbacks import TrainerCallback
from allentrain.training.checkpointer import Checkpointer
from allentrain.training.control import TrainingInterrupted
from allentrain.training.gradient_descent import GradientDescentTrainer
from allentrain.training.optimization import Optimization, TrainingDiverged
from allentrain.training.trainer import NoOpTrainer, Trainer
from allentrain.training.updater import BatchGroup, Update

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
    "trainers",
]
