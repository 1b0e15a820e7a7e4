"""Several schedules, one after another."""

from collections.abc import Sequence
from typing import Annotated, Any

from torch.optim import Optimizer

from allentrain.common import Lazy, Supplies
from allentrain.common.checks import ConfigurationError
from allentrain.training.learning_rate_schedulers.learning_rate_scheduler import LearningRateScheduler
from allentrain.training.learning_rate_schedulers.per_update import ConstantLearningRateScheduler
from allentrain.training.updates.base_scheduler import SUPPLIED, Lengths, in_proportion


@LearningRateScheduler.register("combined")
class CombinedLearningRateScheduler(LearningRateScheduler):
    """`schedulers` lists `[epochs, schedule]`. Each is fitted to its own epochs; after the last, the rate stays.

    A phase starts from the rate of the update before it or, if that was 0, from the optimizer's own.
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
        self._phases, self._steps_per_epoch = schedulers, num_steps_per_epoch
        self._last_used = self.base_values
        for phase in reversed(range(len(schedulers))):  # So that a mistake in a late one is found before training.
            self._begin(phase, self.base_values)
            self.watches_metric |= self.current_scheduler.watches_metric
        self.warmup_steps = self.current_scheduler.warmup_steps
        for _ in range(last_epoch + 1):
            self.step_epoch()

    def _begin(self, phase: int, rates: list[float]) -> None:
        self._phase, self._first_rates = phase, rates
        self._epochs = self._updates = 0  # Both within the phase.
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = group["initial_lr"] = rate
        self.current_scheduler: LearningRateScheduler = ConstantLearningRateScheduler(self.optimizer)
        if phase < len(self._phases):
            epochs, schedule = self._phases[phase]
            lengths = Lengths(epochs, self._steps_per_epoch, self._steps_per_epoch and epochs * self._steps_per_epoch)
            self.current_scheduler = schedule.construct(optimizer=self.optimizer, **lengths.as_arguments())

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
        if self._phase < len(self._phases) and self._epochs == self._phases[self._phase][0]:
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
        first_rates, self._last_used = (
            in_proportion(state_dict[name], state_dict["base_values"], self.base_values)
            for name in ("first_rates", "last_used")
        )
        self._begin(state_dict["position"][0], first_rates)
        _, self._epochs, self._updates = state_dict["position"]
        self.current_scheduler.load_state_dict(state_dict["current"])
