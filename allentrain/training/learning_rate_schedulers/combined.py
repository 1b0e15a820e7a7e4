"""Several schedules, one after another."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from torch.optim import Optimizer

from allentrain.common import Lazy, Supplies
from allentrain.common.checks import ConfigurationError
from allentrain.training.learning_rate_schedulers.learning_rate_scheduler import LearningRateScheduler
from allentrain.training.learning_rate_schedulers.per_update import ConstantLearningRateScheduler
from allentrain.training.updates.base_scheduler import SUPPLIED, Lengths, in_proportion


class _Phase(NamedTuple):
    epochs: int
    schedule: Lazy[LearningRateScheduler]


@LearningRateScheduler.register("combined")
class CombinedLearningRateScheduler(LearningRateScheduler):
    """Runs several schedules, one after another. After the last, the rate stays as it is.

    A phase starts from the rate of the update before it or, if that was 0, from the optimizer's own.

    Args:
        schedulers: The phases, as a list of `[epochs, schedule]`. Each schedule is fitted to its own epochs.
        num_steps_per_epoch: The updates in one epoch. The trainer supplies it, if the data loader has a length.
        last_epoch: Starts the schedule part of the way through, as if this many epochs, plus one, were already done. A
            resumed run does not need it.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: list[tuple[int, Annotated[Lazy[LearningRateScheduler], Supplies(*SUPPLIED)]]],
        num_steps_per_epoch: int | None = None,
        last_epoch: int = -1,
    ) -> None:
        if not schedulers or any(epochs < 1 for epochs, _ in schedulers):
            raise ConfigurationError("schedulers must be a list of [epochs, schedule], each of at least one epoch.")
        super().__init__(optimizer, last_epoch)
        self._phases = [_Phase(epochs, schedule) for epochs, schedule in schedulers]
        self._steps_per_epoch = num_steps_per_epoch
        self._last_used = self.base_values
        for phase in reversed(range(len(schedulers))):  # So that a mistake in a late one is found before training.
            self._begin(phase, self.base_values)
            self.watches_metric |= self.current_scheduler.watches_metric
        self.warmup_steps = self.current_scheduler.warmup_steps
        for _ in range(last_epoch + 1):
            self.step_epoch()

    def _begin(self, phase: int, rates: list[float]) -> None:
        self._phase = phase
        self._first_rates = rates
        # Both count within the phase.
        self._epochs = 0
        self._updates = 0
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate
            group["initial_lr"] = rate
        self.current_scheduler: LearningRateScheduler = self._schedule_of(phase)

    def _schedule_of(self, phase: int) -> LearningRateScheduler:
        if phase >= len(self._phases):
            return ConstantLearningRateScheduler(self.optimizer)
        epochs, schedule = self._phases[phase]
        steps = None if self._steps_per_epoch is None else epochs * self._steps_per_epoch
        lengths = Lengths(epochs, self._steps_per_epoch, steps)
        return schedule.construct(optimizer=self.optimizer, **lengths.as_arguments())

    def get_values(self) -> list[float]:
        return self.current_values()

    def frozen_groups(self) -> Sequence[int]:
        return self.current_scheduler.frozen_groups()

    def step(self, metric: float | None = None) -> None:
        # A validation before the phase's first update is only a baseline.
        if self._updates or self.current_scheduler.watches_metric:
            self.current_scheduler.step(metric)

    def step_batch(self, batch_num_total: int | None = None) -> None:
        self._updates += 1
        self.current_scheduler.step_batch(self._updates)
        self._last_used = self.current_values()

    def step_epoch(self) -> None:
        self._epochs += 1
        self.current_scheduler.step_epoch()
        if self._phase < len(self._phases) and self._epochs == self._phases[self._phase].epochs:
            rates = self._last_used
            if self._phase + 1 < len(self._phases):
                rates = [rate or base for rate, base in zip(rates, self.base_values, strict=True)]
            self._begin(self._phase + 1, rates)

    def state_dict(self) -> dict[str, Any]:
        return {
            "position": (self._phase, self._epochs, self._updates),
            "base_values": self.base_values,
            "first_rates": self._first_rates,
            "last_used": self._last_used,
            "current": self.current_scheduler.state_dict(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        old_bases = state_dict["base_values"]
        first_rates = in_proportion(state_dict["first_rates"], old_bases, self.base_values)
        self._last_used = in_proportion(state_dict["last_used"], old_bases, self.base_values)
        phase, epochs, updates = state_dict["position"]
        self._begin(phase, first_rates)
        self._epochs = epochs
        self._updates = updates
        self.current_scheduler.load_state_dict(state_dict["current"])
