"""Weights on disk, as safetensors."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.file_utils import PathOrUrl, cached_path

Weights = dict[str, torch.Tensor]


def save_weights(weights: Mapping[str, torch.Tensor], path: PathOrUrl) -> None:
    storages: set[int] = set()
    separate = {}
    for name, tensor in weights.items():
        # safetensors refuses tensors that share memory, as tied weights do.
        storage = tensor.untyped_storage().data_ptr()
        separate[name] = (tensor.clone() if storage in storages else tensor).detach().contiguous().cpu()
        storages.add(storage)
    # safetensors replaces the file with one that only its owner can read, whatever the umask.
    Path(path).touch()
    mode = Path(path).stat().st_mode
    try:
        save_file(separate, path)
    except SafetensorError as error:
        raise OSError(f"{path} could not be written: {error}") from None
    Path(path).chmod(mode)


def read_weights(path: PathOrUrl) -> Weights:
    try:
        return load_file(cached_path(path))
    except (SafetensorError, OSError) as error:
        raise DataError(f"this is not a whole safetensors file: {error}", path) from None


def load_weights(model: torch.nn.Module, weights: Weights) -> None:
    try:
        model.load_state_dict(weights)
    except RuntimeError as error:
        details = [line.strip()[:300] for line in str(error).splitlines()[1:5]]
        raise ConfigurationError("\n".join(["The weights do not fit the model.", *details])) from None
