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
    matches = (_LAYER_NUMBER.search(name) for name in model.state_dict())
    return max((int(found[1]) + 1 for found in matches if found), default=0)


def layer_number(model: torch.nn.Module, parameter_name: str) -> int:
    """-1 for the embeddings, and the number of layers for whatever comes after the last."""
    if found := _LAYER_NUMBER.search(parameter_name):
        return int(found[1])
    return -1 if _EMBEDDINGS.search(parameter_name) else count_layers(model)


def override_weights(model: Any, file: str, prefix: str) -> None:
    weights = read_state_dict(file)
    own = {name.removeprefix(prefix): weight for name, weight in weights.items() if name.startswith(prefix)}
    if missing := model.load_state_dict(own, strict=False).missing_keys:
        raise ConfigurationError(f"{file} has no {prefix}{missing[0]}. Is override_weights_strip_prefix right?")


def reinitialize(model: Any, which: int | Sequence[int] | Sequence[str]) -> None:
    """The last so many layers, the layers with these numbers, or the modules that these regexes match."""
    layers = count_layers(model)
    wanted: Any = range(layers - which, layers) if isinstance(which, int) else which
    regexes = []
    for number_or_regex in wanted:
        if isinstance(number_or_regex, str):
            regexes.append(number_or_regex)
        elif 0 <= number_or_regex < layers:
            regexes.append(rf"(^|\.)(layer|layers|h|block)\.{number_or_regex}\.")
        else:
            raise ConfigurationError(f"reinit_modules is {which}, but the model's layers are 0 to {layers - 1}.")
    modules = [module for name, module in model.named_modules() if matches_any(regexes, name)]
    if not modules:
        raise ConfigurationError("reinit_modules matches no module.")
    for module in modules:
        for parameter in module.parameters(recurse=False):
            vars(parameter).pop("_is_hf_initialized", None)  # transformers leaves what it has loaded alone.
        model._init_weights(module)
