"""Tensor helpers, activations, initializers and regularizers."""

from allentrain.nn.activations import Activation
from allentrain.nn.initializers import Initializer, InitializerApplicator
from allentrain.nn.regularizers import Regularizer, RegularizerApplicator

__all__ = ["Activation", "Initializer", "InitializerApplicator", "Regularizer", "RegularizerApplicator"]
