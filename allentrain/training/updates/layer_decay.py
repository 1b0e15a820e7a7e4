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
    depths = _layers_below_the_top(model)
    if not depths:
        raise ConfigurationError("layer_lr_decay is set, but the model has no pretrained transformer.")
    groups = []
    for group in optimizer.param_groups:
        by_depth = defaultdict(list)
        for parameter in group["params"]:
            by_depth[depths.get(parameter, 0)].append(parameter)
        groups += [group | {"params": by_depth[depth], "lr": group["lr"] * decay**depth} for depth in sorted(by_depth)]
    optimizer.param_groups[:] = groups


def _layers_below_the_top(model: torch.nn.Module) -> dict[torch.Tensor, int]:
    """For each parameter of the model's pretrained transformers."""
    depths: dict[torch.Tensor, int] = {}
    for module in model.modules():
        if not hasattr(module, "transformer_model"):
            continue
        transformer: Any = module.transformer_model
        top = count_layers(transformer) - 1
        for name, parameter in transformer.named_parameters():
            depths[parameter] = max(0, top - layer_number(transformer, name))
    return depths
