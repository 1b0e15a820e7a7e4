"""Penalties on parameters, chosen by regular expressions over their names."""

from collections.abc import Sequence

import torch

from allentrain.common import FromParams, Registrable
from allentrain.common.checks import ConfigurationError
from allentrain.common.util import matches_any


class Regularizer(Registrable):
    default_implementation = "l2"

    def __call__(self, parameter: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError


@Regularizer.register("l1")
class L1Regularizer(Regularizer):
    def __init__(self, alpha: float = 0.01) -> None:
        self.alpha = alpha

    def __call__(self, parameter: torch.Tensor) -> torch.Tensor:
        return self.alpha * parameter.abs().sum()


@Regularizer.register("l2")
class L2Regularizer(Regularizer):
    def __init__(self, alpha: float = 0.01) -> None:
        self.alpha = alpha

    def __call__(self, parameter: torch.Tensor) -> torch.Tensor:
        return self.alpha * parameter.square().sum()


class RegularizerApplicator(FromParams):
    """Sums, over the trainable parameters, the first regularizer whose regex matches each one's name."""

    def __init__(self, regexes: Sequence[tuple[str, Regularizer]] | None = None) -> None:
        self._regularizers = regexes or []

    def __call__(self, module: torch.nn.Module) -> torch.Tensor:
        penalty, matched = torch.zeros(()), not self._regularizers
        for name, parameter in module.named_parameters():
            regularizer = next((each for regex, each in self._regularizers if matches_any([regex], name)), None)
            matched |= regularizer is not None
            if regularizer is not None and parameter.requires_grad:
                penalty = penalty + regularizer(parameter)
        if not matched:
            raise ConfigurationError("The regularizer matches no parameter. `train --dry-run` lists their names.")
        return penalty
