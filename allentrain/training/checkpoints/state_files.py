"""The files of a checkpoint: weights as safetensors, and all else in a form that loads without running code."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from allentrain.archives.file_names import WEIGHTS_NAME
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.nn.weights import read_weights, save_weights

STATE_NAME = "state.pt"


def write_state(folder: Path, state: dict[str, Any]) -> None:
    save_weights(state["weights"], folder / WEIGHTS_NAME)
    # Through a Python file, whose errors say why a write failed.
    with (folder / STATE_NAME).open("wb") as file:
        torch.save({name: part for name, part in state.items() if name != "weights"}, file)
    if unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(folder / STATE_NAME):
        places = list(_places_of_objects(state.get("parts", {}))) or unsafe
        raise ConfigurationError(
            f"The state to be saved holds {', '.join(places[:5])}, which could not be loaded without running code.\n"
            "Let state_dict return only tensors and Python's own numbers, strings, lists and dicts."
        )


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
    return {"weights": read_weights(folder / WEIGHTS_NAME), **state}
