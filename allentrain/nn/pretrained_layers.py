"""Finds the layers of a pretrained model, and replaces their weights."""

import re
from collections.abc import Sequence
from typing import Any

import torch

from allentrain.common.checks import ConfigurationError
from allentrain.common.util import matches_any
from allentrain.nn.weights import read_state_dict

_LAYER_NUMBER = re.compile(r"(?:^|\.)(?:layer|layers|h|block)\.(\d+)\.")
_EMBEDDINGS = re.compile(r"embeddings|embed_|wte|wpe|shared")


def count_layers(model: torch.nn.Module) -> int:
    return 1 + max((int(found[1]) for name in model.state_dict() if (found := _LAYER_NUMBER.search(name))), default=-1)


def layer_number(model: torch.nn.Module, parameter_name: str) -> int:
    """-1 for the embeddings, and the number of layers for whatever comes after the last."""
    if found := _LAYER_NUMBER.search(parameter_name):
        return int(found[1])
    return -1 if _EMBEDDINGS.search(parameter_name) else count_layers(model)


def override_weights(model: Any, file: str, prefix: str) -> None:
    own = {name.removeprefix(prefix): each for name, each in read_state_dict(file).items() if name.startswith(prefix)}
    if missing := model.load_state_dict(own, strict=False).missing_keys:
        raise ConfigurationError(f"{file} has no {prefix}{missing[0]}. Is override_weights_strip_prefix right?")


def reinitialize(model: Any, which: int | Sequence[int] | Sequence[str]) -> None:
    """The last so many layers, the layers with these numbers, or the modules that these regexes match."""
    layers = count_layers(model)
    wanted: Any = range(layers - which, layers) if isinstance(which, int) else which
    if any(isinstance(each, int) and not 0 <= each < layers for each in wanted):
        raise ConfigurationError(f"reinit_modules is {which}, but the model's layers are 0 to {layers - 1}.")
    regexes = [each if isinstance(each, str) else rf"(^|\.)(layer|layers|h|block)\.{each}\." for each in wanted]
    if not (modules := [module for name, module in model.named_modules() if matches_any(regexes, name)]):
        raise ConfigurationError("reinit_modules matches no module.")
    for module in modules:
        for parameter in module.parameters(recurse=False):
            vars(parameter).pop("_is_hf_initialized", None)  # transformers leaves what it has loaded alone.
        model._init_weights(module)
