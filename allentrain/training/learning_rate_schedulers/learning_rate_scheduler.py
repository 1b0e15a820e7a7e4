"""The base classes of learning-rate schedules."""

import torch

from allentrain.common import Registrable
from allentrain.common.checks import ConfigurationError
from allentrain.training.updates.base_scheduler import Curve, Scheduler


class LearningRateScheduler(Scheduler, Registrable):
    """Sets the learning rate of each of an optimizer's parameter groups as training goes on.

    Args:
        last_epoch: Starts the schedule part of the way through, as if this many validations, plus one, were already
            done. A resumed run does not need it.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, last_epoch: int = -1) -> None:
        if any(group.get("relative_step") for group in optimizer.param_groups):
            raise ConfigurationError("The optimizer sets its own rate. Give it lr, and set relative_step to false.")
        super().__init__(optimizer, "lr", last_epoch)


class PerUpdateScheduler(Curve, LearningRateScheduler):
    """A schedule that sets the rate before every update. A subclass gives `value`, as a function of `update`.

    Args:
        last_epoch: Starts the schedule part of the way through, as if this many updates, plus one, were already done. A
            resumed run does not need it.
    """

    position: tuple[str, ...] = ("updates",)

    def __init__(self, optimizer: torch.optim.Optimizer, last_epoch: int = -1) -> None:
        super().__init__(optimizer, last_epoch)
        self.updates = 0

    @property
    def update(self) -> int:
        """The number of the update that the rate is for, from 1."""
        return max(1, self.updates) + self.last_epoch + 1

    def step(self, metric: float | None = None) -> None:
        pass

    def step_batch(self, batch_num_total: int | None = None) -> None:
        self.updates = self.updates + 1 if batch_num_total is None else batch_num_total
        self.set_values(self.get_values())
