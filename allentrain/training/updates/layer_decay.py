"""Smaller learning rates for a pretrained model's lower layers."""

from collections import defaultdict
from typing import Any

import torch

from allentrain.common.checks import ConfigurationError
from allentrain.nn.pretrained_layers import count_layers, layer_number


def decay_rates_by_layer(optimizer: torch.optim.Optimizer, model: torch.nn.Module, decay: float) -> None:
    """Splits each parameter group by layer. The top layer, and all that is not pretrained, keeps its rate."""
    if not 0 < decay <= 1:
        raise ConfigurationError(f"layer_lr_decay must be above 0 and at most 1, not {decay}.")
    if hasattr(optimizer, "optimizers"):
        raise ConfigurationError("layer_lr_decay needs a plain optimizer. For several, use the trainer's optimizers.")
    depths: dict[torch.Tensor, int] = {}
    for pretrained in (each.transformer_model for each in model.modules() if hasattr(each, "transformer_model")):
        inner: Any = pretrained
        top = count_layers(inner) - 1
        depths |= {each: max(0, top - layer_number(inner, name)) for name, each in inner.named_parameters()}
    if not depths:
        raise ConfigurationError("layer_lr_decay is set, but the model has no pretrained transformer.")
    groups = []
    for group in optimizer.param_groups:
        by_depth = defaultdict(list)
        for parameter in group["params"]:
            by_depth[depths.get(parameter, 0)].append(parameter)
        groups += [group | {"params": by_depth[depth], "lr": group["lr"] * decay**depth} for depth in sorted(by_depth)]
    optimizer.param_groups[:] = groups
