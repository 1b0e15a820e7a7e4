"""Helpers for modules and their parameters."""

import json
from copy import deepcopy
from typing import Any

import torch
from torch import nn


def clone(module: nn.Module, num_copies: int) -> nn.ModuleList:
    return nn.ModuleList(deepcopy(module) for _ in range(num_copies))


def extend_layer(layer: nn.Module, new_dim: int) -> None:
    """Gives a linear layer more outputs. The old ones stay as they are."""
    if not isinstance(layer, nn.Linear):
        raise TypeError(f"Only a linear layer can be extended, not a {type(layer).__name__}.")
    if new_dim < layer.out_features:
        raise ValueError(f"The layer already has {layer.out_features} outputs, which is more than {new_dim}.")
    fresh = nn.Linear(layer.in_features, new_dim).to(layer.weight)
    for name, old in list(layer.named_parameters()):
        rows = torch.cat([old, getattr(fresh, name)[len(old) :]]).detach()
        setattr(layer, name, nn.Parameter(rows, old.requires_grad))
    layer.out_features = new_dim


def get_frozen_and_tunable_parameter_names(model: nn.Module) -> tuple[list[str], list[str]]:
    frozen = [name for name, parameter in model.named_parameters() if not parameter.requires_grad]
    tunable = [name for name, parameter in model.named_parameters() if parameter.requires_grad]
    return frozen, tunable


def inspect_parameters(module: nn.Module, quiet: bool = False) -> dict[str, Any]:
    """A tree of the submodules, whose leaves are `tunable` or `frozen`. It is also printed, unless `quiet`."""
    tree: dict[str, Any] = {}
    for name, parameter in sorted(module.named_parameters()):
        *owners, leaf = name.split(".")
        branch = tree
        for owner in owners:
            branch = branch.setdefault(owner, {})
        branch[leaf] = "tunable" if parameter.requires_grad else "frozen"
    if not quiet:
        print(json.dumps(tree, indent=4))
    return tree
