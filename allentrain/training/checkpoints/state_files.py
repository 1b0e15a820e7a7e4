"""The files of a checkpoint: weights as safetensors, and all else in a form that loads without running code."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from allentrain.archives.file_names import WEIGHTS_NAME
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.nn.weights import Weights, copy_to_cpu, read_weights, save_weights

STATE_NAME = "state.pt"
_SAME_AS_WEIGHTS = "the same as the weights"
_INTEGERS_BY_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def write_state(folder: Path, state: dict[str, Any]) -> None:
    with ThreadPoolExecutor(1) as thread:
        weights_saved = thread.submit(save_weights, state["weights"], folder / WEIGHTS_NAME)
        _save(_without_weights(state), folder / STATE_NAME)
        weights_saved.result()
    if unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(folder / STATE_NAME):
        places = list(_places_of_objects(state.get("parts", {}))) or unsafe
        raise ConfigurationError(
            f"The state to be saved holds {', '.join(places[:5])}, which could not be loaded without running code.\n"
            "Let state_dict return only tensors and Python's own numbers, strings, lists and dicts."
        )


def _save(state: dict[str, Any], path: Path) -> None:
    took_checksums = torch.serialization.get_crc32_options()
    torch.serialization.set_crc32_options(False)  # The manifest has a checksum of the whole file.
    try:
        with path.open("wb") as file:  # Through a Python file, whose errors say why a write failed.
            torch.save(state, file)
    finally:
        torch.serialization.set_crc32_options(took_checksums)


def _without_weights(state: dict[str, Any]) -> dict[str, Any]:
    rest = {name: part for name, part in state.items() if name != "weights"}
    history = _history_of(state)
    if history.get("best_weights") and _have_same_bits(history["best_weights"], state["weights"]):
        rest["parts"] = state["parts"] | {"history": history | {"best_weights": _SAME_AS_WEIGHTS}}
    return rest


def _history_of(state: dict[str, Any]) -> dict[str, Any]:
    return state.get("parts", {}).get("history", {})


def _have_same_bits(first: Weights, second: Weights) -> bool:
    def is_same(one: torch.Tensor, other: torch.Tensor) -> bool:
        if (one.device, one.dtype, one.shape) != (other.device, other.dtype, other.shape):
            return False
        return torch.equal(_as_integers(one), _as_integers(other))

    return first.keys() == second.keys() and all(is_same(first[name], second[name]) for name in first)


def _as_integers(tensor: torch.Tensor) -> torch.Tensor:
    """As numbers, 0.0 and -0.0 would be equal."""
    return tensor.view(_INTEGERS_BY_SIZE.get(tensor.itemsize, tensor.dtype))


def _places_of_objects(value: Any, place: str = "") -> Iterator[str]:
    if type(value).__module__ not in ("builtins", "torch") and type(value).__name__ not in ("OrderedDict", "Counter"):
        yield f"a {type(value).__module__}.{type(value).__name__} at {place}"
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _places_of_objects(item, f"{place}[{key!r}]" if place else str(key))
    elif isinstance(value, list | tuple):
        yield from _places_of_objects(dict(enumerate(value)), place)


def read_state(folder: Path) -> dict[str, Any]:
    try:
        state = torch.load(folder / STATE_NAME, "cpu", weights_only=True)
    except UnpicklingError:
        raise DataError(
            "loading this would run code, which no checkpoint of allentrain's needs. Remove its folder.",
            folder / STATE_NAME,
        ) from None
    weights = read_weights(folder / WEIGHTS_NAME)
    history = _history_of(state)
    if history.get("best_weights") == _SAME_AS_WEIGHTS:
        history["best_weights"] = copy_to_cpu(weights)
    return {"weights": weights, **state}
