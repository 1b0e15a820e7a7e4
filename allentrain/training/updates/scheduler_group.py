"""One optimizer's schedules together: where they started, and which parameters they have frozen."""

import logging
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch

from allentrain.common import Lazy
from allentrain.common.checks import ConfigurationError
from allentrain.common.config.lazy import built
from allentrain.training.updates.base_scheduler import Lengths, Scheduler

logger = logging.getLogger(__name__)


class _Position(NamedTuple):
    epochs: int
    updates: int


class SchedulerGroup:
    """One optimizer's schedulers. They count epochs and updates from their origin, which is 0 unless reset."""

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        parameters: Mapping[str, torch.nn.Parameter],
        wanted: Mapping[str, Lazy[Scheduler] | Scheduler],
        lengths: Lengths,
    ) -> None:
        self._optimizer = optimizer
        self._parameters = parameters
        self._wanted = wanted
        self._lengths = lengths
        self._configured = [_settings(group) for group in optimizer.param_groups]
        self._epochs = self._updates = 0
        self._frozen: list[str] = []
        self._restart(_Position(0, 0))

    def _restart(self, origin: _Position) -> None:
        """Builds them from the optimizer's configured values, for what is left of the run at `origin`."""
        for group, configured in zip(self._optimizer.param_groups, self._configured, strict=True):
            for key in _settings(group):
                del group[key]
            group.update(configured)
        self._origin = origin
        arguments = self._lengths.after(*origin).as_arguments()
        self.schedulers = {
            name: built(scheduler, optimizer=self._optimizer, **arguments) for name, scheduler in self._wanted.items()
        }
        for name, scheduler in self.schedulers.items():
            if not isinstance(scheduler, Scheduler) or scheduler.optimizer is not self._optimizer:
                raise ConfigurationError(f"{name} must be one of allentrain's schedules, on this trainer's optimizer.")

    @property
    def watch_metric(self) -> bool:
        return any(scheduler.watches_metric for scheduler in self.schedulers.values())

    def check_warmup_ends(self, num_epochs: int | None, counted_updates_in_epoch: float = 0) -> None:
        """A run whose `num_epochs` would be long enough, but which `max_steps` cuts short, is taken for a trial.

        `counted_updates_in_epoch` is for a stream, whose length was not known when the schedulers were built.
        """
        updates_in_epoch = counted_updates_in_epoch or self._lengths.num_steps_per_epoch or 0
        uncut_updates = math.ceil((num_epochs or 0) * updates_in_epoch)
        updates = self._lengths.num_training_steps
        if counted_updates_in_epoch and uncut_updates:
            updates = min(uncut_updates, updates or uncut_updates)
        if not updates:
            return
        updates -= self._origin.updates
        for name, scheduler in self.schedulers.items():
            if scheduler.warmup_steps <= updates:
                continue
            if scheduler.warmup_steps <= uncut_updates - self._origin.updates:
                logger.warning("max_steps ends this run during the warm-up of trainer.%s.", name)
                continue
            raise ConfigurationError(
                f"trainer.{name} warms up for {scheduler.warmup_steps} updates, but the run has only {updates}, "
                f"so it would never reach its rate.\nShorten the warm-up, as to {updates // 10}, or train longer.",
                path=f"trainer.{name}",
            )

    def warn_if_in_warmup(self) -> None:
        """For a run that has ended."""
        updates = self._updates - self._origin.updates
        for name, scheduler in self.schedulers.items():
            if 0 < updates < scheduler.warmup_steps:
                logger.warning(
                    "Training ended after %d of the %d updates that trainer.%s warms up for, "
                    "so it never reached its rate. Shorten the warm-up, or train longer.",
                    updates,
                    scheduler.warmup_steps,
                    name,
                )

    def freeze(self) -> None:
        """Freezes what the schedules hold back, and thaws what they no longer do. What others froze stays frozen."""
        groups = self._optimizer.param_groups
        indices = [index for scheduler in self.schedulers.values() for index in scheduler.frozen_groups()]
        held = {parameter for index in indices for parameter in groups[index]["params"]}
        for name in self._frozen:
            self._parameters[name].requires_grad_(True)
        self._frozen = [
            name for name, parameter in self._parameters.items() if parameter in held and parameter.requires_grad
        ]
        for name in self._frozen:
            self._parameters[name].requires_grad_(False)

    def before_update(self) -> None:
        self._updates += 1
        for scheduler in self.schedulers.values():
            scheduler.step_batch(self._updates - self._origin.updates)

    def after_validation(self, score: float | None, has_trained: bool) -> None:
        for scheduler in self.schedulers.values():
            if has_trained or scheduler.watches_metric:
                scheduler.step(score)

    def after_epoch(self) -> None:
        self._epochs += 1
        for scheduler in self.schedulers.values():
            scheduler.step_epoch()
        self.freeze()

    def state_dict(self) -> dict[str, Any]:
        return {
            "schedulers": {name: scheduler.state_dict() for name, scheduler in self.schedulers.items()},
            "position": (self._epochs, self._updates),
            "origin": tuple(self._origin),  # Plain, so that it loads without running code.
            "frozen": list(self._frozen),
        }

    def load_state_dict(self, state: dict[str, Any], reset: bool = False) -> None:
        """Comes after the optimizer's own, whose saved values it overrules. With `reset` they start again from here."""
        self._epochs, self._updates = state["position"]
        self._frozen = list(state["frozen"])
        if reset:
            self._restart(_Position(self._epochs, self._updates))
            return
        if self.schedulers.keys() != state["schedulers"].keys():
            raise ConfigurationError("A schedule was added or removed since the checkpoint. Add --reset schedules.")
        origin = _Position(*state["origin"])
        if origin != self._origin:
            self._restart(origin)
        for name, scheduler in self.schedulers.items():
            scheduler.load_state_dict(state["schedulers"][name])


def _settings(group: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in group.items() if key != "params"}
