"""Weights on disk, as safetensors."""

import json
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.file_utils import PathOrUrl, cached_path

Weights = dict[str, torch.Tensor]

_ALIASES = "aliases"


def _first_names(weights: Mapping[str, torch.Tensor]) -> dict[str, str]:
    """For each name, the first that the same tensor has."""
    seen: dict[object, str] = {}
    return {
        name: seen.setdefault((each.data_ptr(), each.shape, each.stride(), each.dtype), name)
        for name, each in weights.items()
    }


def copy_to_cpu(weights: Mapping[str, torch.Tensor]) -> Weights:
    """Tied weights stay tied."""
    first_names = _first_names(weights)
    copies = {name: weights[name].to("cpu", copy=True) for name in set(first_names.values())}
    return {name: copies[first] for name, first in first_names.items()}


def save_weights(weights: Mapping[str, torch.Tensor], path: PathOrUrl) -> None:
    """A tensor with several names, as tied weights have, is stored once. The file's metadata lists its other names."""
    first_names, storages, separate = _first_names(weights), set(), {}
    for name in dict.fromkeys(first_names.values()):
        # safetensors refuses tensors that share memory.
        storage = weights[name].untyped_storage().data_ptr()
        separate[name] = (weights[name].clone() if storage in storages else weights[name]).detach().contiguous().cpu()
        storages.add(storage)
    aliases = {name: first for name, first in first_names.items() if name != first}
    # safetensors replaces the file with one that only its owner can read, whatever the umask.
    Path(path).touch()
    mode = Path(path).stat().st_mode
    try:
        save_file(separate, path, {_ALIASES: json.dumps(aliases)} if aliases else None)
    except SafetensorError as error:
        raise OSError(f"{path} could not be written: {error}") from None
    Path(path).chmod(mode)


def read_weights(path: PathOrUrl) -> Weights:
    try:
        with safe_open(cached_path(path), "pt") as file:
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            aliases = dict(json.loads((file.metadata() or {}).get(_ALIASES, "{}")))
        return weights | {name: weights[first] for name, first in aliases.items()}
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"this is not a whole safetensors file: {error}", path) from None


def load_weights(model: torch.nn.Module, weights: Weights) -> None:
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        details = [line.strip()[:300] for line in str(error).splitlines()[1:5]]
        raise ConfigurationError("\n".join(["The weights do not fit the model.", *details])) from None
