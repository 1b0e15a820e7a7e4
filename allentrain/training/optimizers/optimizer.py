"""The base class of the optimizers that a config can name."""

from typing import Any

import torch

from allentrain.common import Registrable
from allentrain.training.optimizers.parameter_groups import ModelParameters, check_options


class Optimizer(torch.optim.Optimizer, Registrable):
    """One of torch's optimizers, built from named parameters.

    `parameter_groups` is a list of `[[regex, ...], {option: value}]`.
    """

    default_implementation = "adam"

    @staticmethod
    def default(model_parameters: ModelParameters) -> "Optimizer":
        return Optimizer.from_params({}, model_parameters=model_parameters)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        check_options(param_group, self.defaults)
        super().add_param_group(param_group)

    def accepts(self, group: dict[str, Any], is_sparse: bool) -> bool:
        """Whether it can take a sparse, or a dense, gradient in that group. If it does not say, it is given both."""
        return True


class DenseOptimizer(Optimizer):
    def accepts(self, group: dict[str, Any], is_sparse: bool) -> bool:
        return not is_sparse


def can_fuse(model_parameters: ModelParameters) -> bool | None:
    """The value for torch's `fused`: one kernel for the whole update, for real numbers in one block of memory."""
    parameters = [parameter for _, parameter in model_parameters]
    return all(each.is_floating_point() and each.is_contiguous() for each in parameters) or None
