"""Tensor helpers, activations, initializers and regularizers."""

from allentrain.nn.activations import Activation
from allentrain.nn.checkpoint import CheckpointWrapper, TorchCheckpointWrapper
from allentrain.nn.dropout import Dropout
from allentrain.nn.initializers import Initializer, InitializerApplicator
from allentrain.nn.regularizers import Regularizer, RegularizerApplicator

__all__ = [
    "Activation",
    "CheckpointWrapper",
    "Dropout",
    "Initializer",
    "InitializerApplicator",
    "Regularizer",
    "RegularizerApplicator",
    "TorchCheckpointWrapper",
]
