"""Sorts named parameters into torch's parameter groups, by regular expressions."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import torch

from allentrain.common.checks import ConfigurationError, suggest
from allentrain.common.util import matches_any
from allentrain.training.updates.freezing import check_regexes

ModelParameters = list[tuple[str, torch.nn.Parameter]]
ParameterGroups = Sequence[tuple[list[str], dict[str, Any]]]

_BOOKKEEPING = {"params", "param_names", "initial_lr"}


class Selection(ModelParameters):
    """Some of a model's parameters. A regex that matches only the others, such as frozen ones, is not a mistake."""

    def __init__(self, parameters: ModelParameters, among: Collection[str]) -> None:
        super().__init__(parameters)
        self.among = among


def known_names(parameters: ModelParameters) -> Collection[str]:
    return parameters.among if isinstance(parameters, Selection) else [name for name, _ in parameters]


def make_parameter_groups(
    model_parameters: ModelParameters, groups: ParameterGroups | None = None
) -> list[dict[str, Any]]:
    """One of torch's groups for each of `groups`, and a last one for all other parameters.

    The option `requires_grad` is applied here: false freezes the group.
    """
    groups = groups or []
    result: list[dict[str, Any]] = [{**options, "params": []} for _, options in groups] + [{"params": []}]
    for name, parameter in model_parameters:
        matching = [index for index, (regexes, _) in enumerate(groups) if matches_any(regexes, name)]
        if len(matching) > 1:
            first, second = (groups[index][0] for index in matching[:2])
            raise ConfigurationError(f"{name} matches both {first} and {second}, but can be in one group only.")
        result[matching[0] if matching else -1]["params"].append(parameter)
    for (regexes, _), group in zip(groups, result, strict=False):
        check_regexes(regexes, known_names(model_parameters), "parameter_groups")
        check_options({"requires_grad": group.setdefault("requires_grad", True)}, {"requires_grad": True})
        if not group.pop("requires_grad"):
            for parameter in group["params"]:
                parameter.requires_grad_(False)
    return result


def check_options(group: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    """torch ignores an option that it does not know, and checks no value in a group."""
    for name, value in group.items():
        if name in _BOOKKEEPING:
            continue
        if name not in defaults:
            hint = suggest(name, [*defaults, "requires_grad"], "options")
            raise ConfigurationError(f"parameter_groups has the option {name!r}, which this optimizer lacks.\n{hint}")
        if not _is_like(value, defaults[name]):
            raise ConfigurationError(
                f"parameter_groups cannot set {name} to {value!r}. Give a value like the usual {defaults[name]!r}."
            )


def _is_like(value: Any, default: Any) -> bool:
    if isinstance(default, tuple):
        return isinstance(value, list | tuple) and len(value) == len(default) and all(map(_is_like, value, default))
    if isinstance(default, bool):
        return isinstance(value, bool)
    if isinstance(default, Real):
        return isinstance(value, Real) and not value < 0 <= float(default)
    return True
