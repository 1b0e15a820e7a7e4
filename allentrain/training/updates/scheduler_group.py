"""One optimizer's schedules together: where they started, and which parameters they have frozen."""

import logging
from collections.abc import Mapping
from typing import Any

import torch

from allentrain.common import Lazy
from allentrain.common.checks import ConfigurationError
from allentrain.common.config.lazy import built
from allentrain.training.updates.base_scheduler import Lengths, Scheduler

logger = logging.getLogger(__name__)


class Schedules:
    """Counts epochs and updates from where the schedules started, which is 0 unless they were reset."""

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        parameters: Mapping[str, torch.nn.Parameter],
        wanted: Mapping[str, Lazy[Scheduler] | Scheduler],
        lengths: Lengths,
    ) -> None:
        self._optimizer, self._parameters, self._wanted, self._lengths = optimizer, parameters, wanted, lengths
        self._configured = [_settings(group) for group in optimizer.param_groups]
        self._epochs = self._updates = 0
        self._frozen: list[str] = []
        self._restart((0, 0))

    def _restart(self, origin: tuple[int, int]) -> None:
        """Builds them from the optimizer's configured values, for what is left of the run at `origin`."""
        for group, configured in zip(self._optimizer.param_groups, self._configured, strict=True):
            for key in _settings(group):
                del group[key]
            group.update(configured)
        self._origin = origin
        arguments = self._lengths.after(*origin).as_arguments()
        self.schedulers = {
            name: built(each, optimizer=self._optimizer, **arguments) for name, each in self._wanted.items()
        }
        for name, scheduler in self.schedulers.items():
            if not isinstance(scheduler, Scheduler) or scheduler.optimizer is not self._optimizer:
                raise ConfigurationError(f"{name} must be one of allentrain's schedules, on this trainer's optimizer.")

    @property
    def watch_metric(self) -> bool:
        return any(scheduler.watches_metric for scheduler in self.schedulers.values())

    def check_warmup_ends(self, num_epochs: int | None) -> None:
        """A run whose `num_epochs` would be long enough, but which `max_steps` cuts short, is taken for a trial."""
        uncut_updates = (num_epochs or 0) * (self._lengths.num_steps_per_epoch or 0)
        updates = self._lengths.num_training_steps
        for name, scheduler in self.schedulers.items():
            if not updates or scheduler.warmup_steps <= updates:
                continue
            if scheduler.warmup_steps <= uncut_updates:
                logger.warning("max_steps ends this run during the warm-up of trainer.%s.", name)
            else:
                raise ConfigurationError(
                    f"trainer.{name} warms up for {scheduler.warmup_steps} updates, but the run has only {updates}, "
                    f"so it would never reach its rate.\nShorten the warm-up, as to {updates // 10}, or train longer.",
                    path=f"trainer.{name}",
                )

    def freeze(self) -> None:
        """Freezes what the schedules hold back, and thaws what they no longer do. What others froze stays frozen."""
        groups = self._optimizer.param_groups
        indices = [index for scheduler in self.schedulers.values() for index in scheduler.frozen_groups()]
        held = {parameter for index in indices for parameter in groups[index]["params"]}
        for name in self._frozen:
            self._parameters[name].requires_grad_(True)
        self._frozen = [name for name, each in self._parameters.items() if each in held and each.requires_grad]
        for name in self._frozen:
            self._parameters[name].requires_grad_(False)

    def before_update(self) -> None:
        self._updates += 1
        for scheduler in self.schedulers.values():
            scheduler.step_batch(self._updates - self._origin[1])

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
            "origin": self._origin,
            "frozen": list(self._frozen),
        }

    def load_state_dict(self, state: dict[str, Any], reset: bool = False) -> None:
        """Comes after the optimizer's own, whose saved values it overrules. With `reset` they start again from here."""
        (self._epochs, self._updates), self._frozen = state["position"], list(state["frozen"])
        if reset:
            self._restart((self._epochs, self._updates))
            return
        if self.schedulers.keys() != state["schedulers"].keys():
            raise ConfigurationError("A schedule was added or removed since the checkpoint. Add --reset schedules.")
        if (origin := tuple(state["origin"])) != self._origin:
            self._restart(origin)
        for name, scheduler in self.schedulers.items():
            scheduler.load_state_dict(state["schedulers"][name])


def _settings(group: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in group.items() if key != "params"}
