"""torch's optimizers, built from named parameters and regular expressions."""

from collections.abc import Sequence
from typing import Any

import torch

from allentrain.common import Registrable
from allentrain.common.checks import ConfigurationError, suggest
from allentrain.common.util import matches_any

ModelParameters = list[tuple[str, torch.nn.Parameter]]
ParameterGroups = Sequence[tuple[list[str], dict[str, Any]]]


def make_parameter_groups(
    model_parameters: ModelParameters, groups: ParameterGroups | None = None
) -> list[dict[str, Any]]:
    """One of torch's groups for each of `groups`, and a last one for all other parameters."""
    groups = groups or []
    result: list[dict[str, Any]] = [{**options, "params": []} for _, options in groups] + [{"params": []}]
    for name, parameter in model_parameters:
        matching = [index for index, (regexes, _) in enumerate(groups) if matches_any(regexes, name)]
        if len(matching) > 1:
            raise ConfigurationError(f"{name} matches parameter_groups {matching[0]} and {matching[1]}.")
        result[matching[0] if matching else -1]["params"].append(parameter)
    for (regexes, _), group in zip(groups, result, strict=False):
        if not group["params"]:
            hint = suggest(regexes[0] if regexes else "", dict(model_parameters), "trainable parameters", most=10)
            raise ConfigurationError(f"The parameter group {regexes} matches no parameter.\n{hint}")
    return result


class Optimizer(torch.optim.Optimizer, Registrable):
    """`parameter_groups` is a list of `[[regex, ...], {option: value}]`."""

    default_implementation = "adam"


@Optimizer.register("adam")
class AdamOptimizer(Optimizer, torch.optim.Adam):
    def __init__(
        self,
        model_parameters: ModelParameters,
        parameter_groups: ParameterGroups | None = None,
        lr: float = 0.001,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-08,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
    ) -> None:
        groups = make_parameter_groups(model_parameters, parameter_groups)
        torch.optim.Adam.__init__(self, groups, lr, betas, eps, weight_decay, amsgrad, fused=True)


@Optimizer.register("sgd")
class SgdOptimizer(Optimizer, torch.optim.SGD):
    def __init__(
        self,
        model_parameters: ModelParameters,
        lr: float,
        parameter_groups: ParameterGroups | None = None,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        groups = make_parameter_groups(model_parameters, parameter_groups)
        torch.optim.SGD.__init__(self, groups, lr, momentum, dampening, weight_decay, nesterov)
