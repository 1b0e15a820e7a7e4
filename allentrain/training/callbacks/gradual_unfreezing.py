"""Lets more of the model train as the run goes on."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, override

import torch

from allentrain import distributed
from allentrain.common import FromParams
from allentrain.common.checks import ConfigurationError
from allentrain.training.callbacks.callback import Trainer, TrainerCallback
from allentrain.training.loop.progress import Progress
from allentrain.training.updates.freezing import matching_parameters
from allentrain.training.updates.updater import BatchGroup, Update

logger = logging.getLogger(__name__)


@dataclass
class Stage(FromParams):
    """Some parameters, and how long they stay frozen. If both waits are given, both must be over.

    Args:
        parameters: Regexes of the names of the stage's parameters.
        after_epochs: The parameters start to train once this many epochs are done.
        after_steps: The parameters start to train once this many steps are done.
    """

    parameters: Sequence[str]
    after_epochs: int = 0
    after_steps: int = 0

    def __post_init__(self) -> None:
        if not self.parameters or max(self.after_epochs, self.after_steps) <= 0:
            raise ConfigurationError("A stage needs parameters, and after_epochs or after_steps above 0.")

    def is_waiting(self, progress: Progress) -> bool:
        return progress.epoch < self.after_epochs or progress.step < self.after_steps


@TrainerCallback.register("gradual_unfreezing")
class GradualUnfreezingCallback(TrainerCallback):
    """Keeps parts of the model frozen at first, and lets each train from a set epoch or step.

    Args:
        stages: Which parameters wait, and for how long. One that is in several stages waits for the last, and one that
            is in none trains from the start.
    """

    def __init__(self, serialization_dir: str | None = None, *, stages: Sequence[Stage]) -> None:
        super().__init__(serialization_dir)
        self._stages = stages
        self._members: list[set[str]] = []
        self._parameters: dict[str, torch.nn.Parameter] = {}
        self._waiting: list[bool] = []
        self._frozen: set[str] = set()

    @override
    def on_prepare(self, trainer: Trainer) -> None:
        self._parameters = {}
        for optimization in trainer.optimizations.values():
            self._parameters |= optimization.parameters
        self._members = []
        for stage in self._stages:
            members = matching_parameters(trainer.model, stage.parameters, "gradual_unfreezing").keys()
            optimized = {name for name in members if name in self._parameters}
            if not optimized:
                raise ConfigurationError(
                    f"gradual_unfreezing cannot thaw {next(iter(members))}, as no optimizer has it.\n"
                    "Leave it trainable and out of no_grad: the callback freezes it."
                )
            self._members.append(optimized)

    @override
    def on_start(self, trainer: Trainer, is_primary: bool = True, **kwargs: Any) -> None:
        super().on_start(trainer)
        self._follow(trainer.progress)

    @override
    def on_epoch_start(self, trainer: Trainer) -> None:
        self._follow(trainer.progress)

    @override
    def on_batch_end(self, trainer: Trainer, group: BatchGroup, updates: list[Update]) -> None:
        self._follow(trainer.progress)

    def _follow(self, progress: Progress) -> None:
        waiting = [stage.is_waiting(progress) for stage in self._stages]
        if waiting == self._waiting:
            return
        frozen: set[str] = set()
        for members, is_waiting in zip(self._members, waiting, strict=True):
            if is_waiting:
                frozen |= members
        for name in frozen ^ self._frozen:
            self._parameters[name].requires_grad_(name not in frozen)
        thawed = self._frozen - frozen
        if thawed and distributed.is_primary():
            size = sum(self._parameters[name].numel() for name in thawed)
            logger.info("After step %d, %s more parameters train.", progress.step, f"{size:,}")
        self._waiting = waiting
        self._frozen = frozen

    @override
    def state_dict(self) -> dict[str, Any]:
        return {"frozen": sorted(self._frozen)}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._frozen = set(state_dict["frozen"])
