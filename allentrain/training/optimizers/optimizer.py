"""The base class of the optimizers that a config can name."""

import inspect
from typing import Any

import torch

from allentrain.common import Registrable
from allentrain.training.optimizers.parameter_groups import ModelParameters, check_options


class Optimizer(torch.optim.Optimizer, Registrable):
    """One of torch's optimizers, built from named parameters.

    `parameter_groups` is a list of `[[regex, ...], {option: value}]`.
    """

    default_implementation = "adam"

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # torch hides these methods from its compiler, by wrappers that take over a second to import it.
        super().__init_subclass__(**kwargs)
        is_abstract = cls.step is torch.optim.Optimizer.step
        for name in () if is_abstract else ("step", "state_dict", "load_state_dict"):
            if (method := getattr(cls, name)).__module__.startswith("torch.optim"):
                setattr(cls, name, torch.no_grad()(inspect.unwrap(method)))

    @staticmethod
    def default(model_parameters: ModelParameters) -> "Optimizer":
        return Optimizer.from_params({}, model_parameters=model_parameters)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        check_options(param_group, self.defaults)
        inspect.unwrap(super(Optimizer, type(self)).add_param_group)(self, param_group)

    def accepts(self, group: dict[str, Any], is_sparse: bool) -> bool:
        """Whether it can take a sparse, or a dense, gradient in that group. If it does not say, it is given both."""
        return True


class DenseOptimizer(Optimizer):
    def accepts(self, group: dict[str, Any], is_sparse: bool) -> bool:
        return not is_sparse


def is_fusable(parameter: torch.Tensor) -> bool:
    """Whether one kernel can make its whole update. That takes real numbers, in one block of memory."""
    return parameter.is_floating_point() and parameter.is_contiguous()


def can_fuse(model_parameters: ModelParameters) -> bool | None:
    """The value for torch's `fused`."""
    return all(is_fusable(parameter) for _, parameter in model_parameters) or None
