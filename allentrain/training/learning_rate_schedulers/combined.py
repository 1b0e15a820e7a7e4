"""Several schedules, one after another."""

from typing import Annotated, Any

from torch.optim import Optimizer

from allentrain.common import Lazy, Supplies
from allentrain.common.checks import ConfigurationError
from allentrain.training.learning_rate_schedulers.learning_rate_scheduler import LearningRateScheduler
from allentrain.training.scheduler import SUPPLIED, Lengths


@LearningRateScheduler.register("combined")
class CombinedLearningRateScheduler(LearningRateScheduler):
    """`schedulers` lists `[epochs, schedule]`. Each is fitted to its own epochs; after the last, the rate stays."""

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
        # Building them all now finds a mistake in a late one before training starts.
        self.watches_metric = any([self._build(index).watches_metric for index in range(len(schedulers))])  # noqa: C419
        self._restart()
        for _ in range(last_epoch + 1):
            self.step_epoch()

    def _build(self, index: int) -> LearningRateScheduler:
        epochs, schedule = self._phases[index]
        lengths = Lengths(epochs, self._steps_per_epoch, self._steps_per_epoch and epochs * self._steps_per_epoch)
        return schedule.construct(optimizer=self.optimizer, **lengths.as_arguments())

    def _restart(self) -> None:
        self.set_values(self.base_values)
        self._begun = [self._build(0)]
        self._epochs = self._updates = 0  # Both within the current phase.

    @property
    def current_scheduler(self) -> LearningRateScheduler | None:
        return self._begun[-1] if self._epochs < self._phases[len(self._begun) - 1][0] else None

    def get_values(self) -> list[float]:
        return self.current_values()

    def start(self) -> None:
        if current := self.current_scheduler:
            current.start()

    def step(self, metric: float | None = None) -> None:
        current = self.current_scheduler
        # A validation before the phase's first update is only a baseline.
        if current and (current.watches_metric or self._updates != 1):
            current.step(metric)

    def step_batch(self, batch_num_total: int | None = None) -> None:
        if current := self.current_scheduler:
            self._updates += 1
            current.step_batch(self._updates)

    def step_epoch(self) -> None:
        if current := self.current_scheduler:
            current.step_epoch()
            self._epochs += 1
        if not self.current_scheduler and len(self._begun) < len(self._phases):
            self._begun.append(self._build(len(self._begun)))
            self._epochs = self._updates = 0
            self.step_batch()
            self.start()

    def state_dict(self) -> dict[str, Any]:
        return {"epochs": self._epochs, "updates": self._updates, "phases": [each.state_dict() for each in self._begun]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # A phase may carry on from the rate that the one before it left, so all are gone through again.
        self._restart()
        for index, state in enumerate(state_dict["phases"]):
            if index:
                self._begun.append(self._build(index))
            self._begun[-1].load_state_dict(state)
        self._epochs, self._updates = state_dict["epochs"], state_dict["updates"]
