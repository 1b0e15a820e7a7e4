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
    regexes_by_group = [regexes for regexes, _ in groups]
    listed: list[dict[str, Any]] = [{**options, "params": []} for _, options in groups]
    rest: dict[str, Any] = {"params": []}
    for name, parameter in model_parameters:
        matching = [index for index, regexes in enumerate(regexes_by_group) if matches_any(regexes, name)]
        if len(matching) > 1:
            first, second = (regexes_by_group[index] for index in matching[:2])
            raise ConfigurationError(f"{name} matches both {first} and {second}, but can be in one group only.")
        group = listed[matching[0]] if matching else rest
        group["params"].append(parameter)
    for regexes, group in zip(regexes_by_group, listed, strict=True):
        check_regexes(regexes, known_names(model_parameters), "parameter_groups")
        trains = group.pop("requires_grad", True)
        check_options({"requires_grad": trains}, defaults={"requires_grad": True})
        if not trains:
            for parameter in group["params"]:
                parameter.requires_grad_(False)
    return [*listed, rest]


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
        may_be_negative = float(default) < 0
        return isinstance(value, Real) and (may_be_negative or not value < 0)
    return True
