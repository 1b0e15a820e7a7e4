"""The base class of the optimizers that a config can name."""

import inspect
from typing import Any

import torch

from allentrain.common import Registrable
from allentrain.training.optimizers.parameter_groups import ModelParameters, check_options


class Optimizer(torch.optim.Optimizer, Registrable):
    """One of torch's optimizers, built from named parameters.

    Args:
        parameter_groups: Other options for some of the parameters, as a list of `[[regex, ...], {option: value}]`. The
            regexes are matched against the parameters' names, and none may be in two groups. The option `requires_grad:
            false` freezes a group.
        lr: The learning rate, which scales every step. A learning-rate schedule works from this value.
    """

    default_implementation = "adam"

    def __init_subclass__(cls, **kwargs: Any) -> None:
        # torch hides these methods from its compiler, by wrappers that take over a second to import it.
        super().__init_subclass__(**kwargs)
        if cls.step is torch.optim.Optimizer.step:  # It is only a base class.
            return
        for name in ("step", "state_dict", "load_state_dict"):
            method = getattr(cls, name)
            if method.__module__.startswith("torch.optim"):
                setattr(cls, name, torch.no_grad()(inspect.unwrap(method)))

    @staticmethod
    def default(model_parameters: ModelParameters) -> "Optimizer":
        return Optimizer.from_params({}, model_parameters=model_parameters)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        check_options(param_group, self.defaults)
        wrapped_by_torch = super(Optimizer, type(self)).add_param_group
        inspect.unwrap(wrapped_by_torch)(self, param_group)

    def accepts(self, group: dict[str, Any], is_sparse: bool) -> bool:
        """Whether it can take a sparse, or a dense, gradient in that group. If it does not say, it is given both."""
        return True


class DenseOptimizer(Optimizer):
    """One that cannot take sparse gradients."""

    def accepts(self, group: dict[str, Any], is_sparse: bool) -> bool:
        return not is_sparse


def with_gradients(group: dict[str, Any]) -> list[Any]:
    """The parameters of a group that this update will move."""
    return [parameter for parameter in group["params"] if parameter.grad is not None]


def is_fusable(parameter: torch.Tensor) -> bool:
    """Whether one kernel can make its whole update. That takes real numbers, in one block of memory."""
    return parameter.is_floating_point() and parameter.is_contiguous()


def can_fuse(model_parameters: ModelParameters) -> bool | None:
    """The value for torch's `fused`. It is `None` in place of false, which would rule out `foreach` too."""
    return all(is_fusable(parameter) for _, parameter in model_parameters) or None
