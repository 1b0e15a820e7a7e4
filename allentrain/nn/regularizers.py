"""Penalties on parameters, chosen by regular expressions over their names."""

from collections.abc import Sequence

import torch

from allentrain.common import FromParams, Registrable
from allentrain.common.checks import ConfigurationError
from allentrain.common.util import matches_any


class Regularizer(Registrable):
    """Gives the penalty for one parameter, which is added to the loss."""

    default_implementation = "l2"

    def __call__(self, parameter: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError


@Regularizer.register("l1")
class L1Regularizer(Regularizer):
    """Penalizes the sum of a parameter's absolute values, which drives many of them to zero.

    Args:
        alpha: What the sum is multiplied by before it is added to the loss.
    """

    def __init__(self, alpha: float = 0.01) -> None:
        self.alpha = alpha

    def __call__(self, parameter: torch.Tensor) -> torch.Tensor:
        return self.alpha * parameter.abs().sum()


@Regularizer.register("l2")
class L2Regularizer(Regularizer):
    """Penalizes the sum of a parameter's squares, which keeps its values small.

    Args:
        alpha: What the sum is multiplied by before it is added to the loss.
    """

    def __init__(self, alpha: float = 0.01) -> None:
        self.alpha = alpha

    def __call__(self, parameter: torch.Tensor) -> torch.Tensor:
        return self.alpha * parameter.square().sum()


class RegularizerApplicator(FromParams):
    """Sums penalties on a model's trainable parameters, which are chosen by their names.

    Args:
        regexes: Pairs of a regex and a regularizer. A parameter gets the first whose regex is found in its name. It is
            an error if nothing matches at all.
    """

    def __init__(self, regexes: Sequence[tuple[str, Regularizer]] | None = None) -> None:
        self._regularizers = regexes or []

    def __call__(self, module: torch.nn.Module) -> torch.Tensor:
        penalty = torch.zeros(())
        has_matched = False
        for name, parameter in module.named_parameters():
            regularizer = self._regularizer_for(name)
            if regularizer is None:
                continue
            has_matched = True
            if parameter.requires_grad:
                penalty = penalty + regularizer(parameter)
        if self._regularizers and not has_matched:
            raise ConfigurationError("The regularizer matches no parameter. `train --dry-run` lists their names.")
        return penalty

    def _regularizer_for(self, parameter_name: str) -> Regularizer | None:
        for regex, regularizer in self._regularizers:
            if matches_any([regex], parameter_name):
                return regularizer
        return None
