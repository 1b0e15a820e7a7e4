"""Tensor helpers, activations, initializers and regularizers."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.nn.activations import Activation
    from allentrain.nn.checkpoint import CheckpointWrapper, TorchCheckpointWrapper
    from allentrain.nn.dropout import Dropout
    from allentrain.nn.initializers import Initializer, InitializerApplicator
    from allentrain.nn.regularizers import Regularizer, RegularizerApplicator
else:
    __getattr__ = imported_on_demand(__name__)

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
