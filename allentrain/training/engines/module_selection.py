"""Finds the modules that a config names by regular expressions."""

from collections.abc import Sequence

import torch

from allentrain.common.checks import ConfigurationError
from allentrain.common.util import matches_any


def outermost_matches(model: torch.nn.Module, regexes: Sequence[str], key: str) -> list[str]:
    """The names of the modules that the regexes under the config key `key` match, but for those inside others.

    A container that is never called, such as a list of layers, stands for its members.
    """
    chosen: list[str] = []
    containers: set[str] = set()
    for name, module in model.named_modules():
        if not name or any(name.startswith(f"{outer}.") for outer in chosen):
            continue
        if not matches_any(regexes, name) and name.rpartition(".")[0] not in containers:
            continue
        if type(module).forward is torch.nn.Module.forward:
            containers.add(name)
        else:
            chosen.append(name)
    if regexes and not chosen:
        children = ", ".join(name for name, _ in model.named_children())
        raise ConfigurationError(f"{key} matches no module. The model's own are: {children}.")
    return chosen
