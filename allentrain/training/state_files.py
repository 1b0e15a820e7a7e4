"""The files of a checkpoint: weights as safetensors, and all else in a form that loads without running code."""

from pathlib import Path
from typing import Any

import torch

from allentrain.common.checks import ConfigurationError
from allentrain.models.archival import WEIGHTS_NAME
from allentrain.models.weights import read_weights, save_weights

STATE_NAME = "state.pt"


def write_state(folder: Path, state: dict[str, Any]) -> None:
    save_weights(state["weights"], folder / WEIGHTS_NAME)
    # Through a Python file, whose errors say why a write failed.
    with (folder / STATE_NAME).open("wb") as file:
        torch.save({name: part for name, part in state.items() if name != "weights"}, file)
    if unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(folder / STATE_NAME):
        raise ConfigurationError(
            f"A state_dict holds {', '.join(unsafe)}, which could not be loaded again without running code. "
            "Use tensors, numbers, strings, lists and dicts."
        )


def read_state(folder: Path) -> dict[str, Any]:
    return {"weights": read_weights(folder / WEIGHTS_NAME), **torch.load(folder / STATE_NAME, "cpu", weights_only=True)}
