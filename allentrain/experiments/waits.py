"""Tries a trainer's passes on torch's `meta` device, to find the line that would make a GPU wait."""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from allentrain.data import TensorDict
from allentrain.nn.util import move_to_device
from allentrain.nn.waits import WouldWait, refusing_waits
from allentrain.training import BatchGroup, GradientDescentTrainer, Update
from allentrain.training.updates.updater import Objective

logger = logging.getLogger(__name__)

META = torch.device("meta")
_LIBRARIES = ("allentrain", "peft", "torch", "transformers")


class Pass(NamedTuple):
    objective: Objective
    batch: TensorDict


@contextmanager
def noting_passes(trainer: GradientDescentTrainer) -> Iterator[list[Pass]]:
    """Whatever the trainer optimizes in the block, such as each of a GAN's turns."""
    passes: list[Pass] = []
    optimize = trainer.optimize

    def note(objective: Objective, group: BatchGroup, **options: Any) -> Update:
        passes.extend(Pass(objective, batch) for batch in group)
        return optimize(objective, group, **options)

    vars(trainer)["optimize"] = note
    try:
        yield passes
    finally:
        del vars(trainer)["optimize"]


def run_on_meta(trainer: GradientDescentTrainer, passes: list[Pass]) -> None:
    """Forward and backward. It raises `WouldWait` at the first wait, and the model is left with no weights."""
    trainer.metrics.reset()
    trainer.model.train().to(META)
    for objective, batch in passes:
        sent = move_to_device(batch, META)
        with refusing_waits():
            loss = objective(sent).value
            if loss is not None and loss.requires_grad:
                loss.backward()


def describe_first_wait(trainer: GradientDescentTrainer, passes: list[Pass]) -> str | None:
    """A note on the line of the user's own code, if there is one. The model is left with no weights."""
    if all(_is_library(type(module).__module__) for module in trainer.model.modules()):
        return None
    try:
        run_on_meta(trainer, passes)
    except WouldWait as wait:
        frames = traceback.walk_tb(wait.__traceback__)
        own = [(frame, line) for frame, line in frames if not _is_library(frame.f_globals.get("__name__", ""))]
        if own:
            frame, line = own[-1]
            return (
                f"{frame.f_code.co_filename}, line {line}, {wait}. On a GPU, every step would wait there. "
                'See "Keep a GPU busy" in docs/models.md.'
            )
    except Exception:  # The same passes ran with real values, so the fault is meta's, such as a kernel that it lacks.
        logger.debug("The model cannot be tried on the meta device.", exc_info=True)
    return None


def _is_library(module_name: str) -> bool:
    package = module_name.partition(".")[0]
    return package in _LIBRARIES or package in sys.stdlib_module_names
