"""Optimizers, built from named parameters and regular expressions."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.training.optimizers.composite import DenseSparseAdam, MultiOptimizer
    from allentrain.training.optimizers.huggingface import HuggingfaceAdafactor, HuggingfaceAdamWOptimizer
    from allentrain.training.optimizers.optimizer import Optimizer
    from allentrain.training.optimizers.parameter_groups import ModelParameters, ParameterGroups, make_parameter_groups
    from allentrain.training.optimizers.standard import (
        AdadeltaOptimizer,
        AdagradOptimizer,
        AdamaxOptimizer,
        AdamOptimizer,
        AdamWOptimizer,
        AveragedSgdOptimizer,
        RmsPropOptimizer,
        SgdOptimizer,
        SparseAdamOptimizer,
    )
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "AdadeltaOptimizer",
    "AdagradOptimizer",
    "AdamOptimizer",
    "AdamWOptimizer",
    "AdamaxOptimizer",
    "AveragedSgdOptimizer",
    "DenseSparseAdam",
    "HuggingfaceAdafactor",
    "HuggingfaceAdamWOptimizer",
    "ModelParameters",
    "MultiOptimizer",
    "Optimizer",
    "ParameterGroups",
    "RmsPropOptimizer",
    "SgdOptimizer",
    "SparseAdamOptimizer",
    "make_parameter_groups",
]
