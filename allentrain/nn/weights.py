"""Weights on disk. They are written as safetensors."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.file_utils import PathOrUrl, cached_path, is_gzip, suffixes_of
from allentrain.common.util import matches_any
from allentrain.nn.util import int_to_device

Weights = dict[str, torch.Tensor]

_ALIASES = "aliases"


def _first_names(weights: Mapping[str, torch.Tensor]) -> dict[str, str]:
    """For each name, the first that the same tensor has."""
    seen: dict[object, str] = {}
    return {
        name: seen.setdefault((weight.data_ptr(), weight.shape, weight.stride(), weight.dtype), name)
        for name, weight in weights.items()
    }


def copy_to_cpu(weights: Mapping[str, torch.Tensor]) -> Weights:
    """Tied weights stay tied."""
    first_names = _first_names(weights)
    copies = {name: weights[name].to("cpu", copy=True) for name in set(first_names.values())}
    return {name: copies[first] for name, first in first_names.items()}


def save_weights(weights: Mapping[str, torch.Tensor], path: PathOrUrl) -> None:
    """A tensor with several names, as tied weights have, is stored once. The file's metadata lists its other names."""
    first_names = _first_names(weights)
    storages = set()
    separate = {}
    for name in dict.fromkeys(first_names.values()):
        weight = weights[name]
        storage = weight.untyped_storage().data_ptr()
        if storage in storages:  # safetensors refuses tensors that share memory.
            weight = weight.clone()
        separate[name] = weight.detach().contiguous().cpu()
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


def read_state_dict(
    path: PathOrUrl,
    strip_prefix: str | None = None,
    ignore: Sequence[str] | None = None,
    strict: bool = True,
    cuda_device: int = -1,
) -> Weights:
    """Reads safetensors or, under any other suffix, a file of torch's that holds nothing but tensors.

    Names that match an `ignore` regex are left out. With `strict`, an argument that matches nothing is an error.
    """
    weights = read_weights(path) if ".safetensors" in suffixes_of(path) else _read_pickled(path)
    kept = {name: weight for name, weight in weights.items() if not matches_any(ignore or (), name)}
    if strict and ignore and len(kept) == len(weights):
        raise ConfigurationError(f"No name in {path} matches {list(ignore)}.")
    if strict and strip_prefix and not any(name.startswith(strip_prefix) for name in kept):
        raise ConfigurationError(f"No name in {path} starts with {strip_prefix}.")
    device = int_to_device(cuda_device)
    return {name.removeprefix(strip_prefix or ""): weight.to(device) for name, weight in kept.items()}


def _read_pickled(path: PathOrUrl) -> Weights:
    file = cached_path(path)
    if os.path.isdir(file) or is_gzip(file):
        raise DataError(
            "a file of weights is needed here, not an archive or a folder. "
            "Unpack the model.tar.gz with `tar xzf`, and give its weights.safetensors.",
            path,
        )
    try:
        weights = torch.load(file, "cpu", weights_only=True)
    except Exception:  # A damaged pickle raises anything, and torch's message advises loading it unsafely.
        weights = None
    if not isinstance(weights, Mapping) or not all(isinstance(value, torch.Tensor) for value in weights.values()):
        raise DataError("this file is damaged, or holds more than tensors by name. No code is run from it.", path)
    return dict(weights)


def grown_to_fit(weights: Weights, model: torch.nn.Module) -> Weights:
    """Where the model's tensor is larger, it keeps its own values around the old ones. Such a buffer stays its own."""
    grown = dict(weights)
    parameters = dict(model.named_parameters(remove_duplicate=False))
    for name, own in model.state_dict().items():
        old = weights.get(name)
        if old is None or not _has_grown(old.shape, own.shape):
            continue
        grown[name] = own.clone()
        if name in parameters:
            old_corner = tuple(slice(size) for size in old.shape)
            grown[name][old_corner] = old
    return grown


def _has_grown(old: torch.Size, new: torch.Size) -> bool:
    if old == new or len(old) != len(new):
        return False
    return all(old_size <= new_size for old_size, new_size in zip(old, new, strict=True))


def load_weights(model: torch.nn.Module, weights: Weights) -> None:
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        details = [line.strip()[:300] for line in str(error).splitlines()[1:5]]
        raise ConfigurationError("\n".join(["The weights do not fit the model.", *details])) from None
