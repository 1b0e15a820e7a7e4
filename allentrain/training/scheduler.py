"""The base class of learning-rate and momentum schedules."""

from typing import Any

import torch

from allentrain.common import Registrable


class Scheduler:
    """Sets one field of each parameter group, after every update or after every validation."""

    watches_metric = False
    """Whether it also wants the validation before the first step, as a baseline."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self.optimizer = optimizer

    def step(self, metric: float | None = None) -> None:
        """Called after each validation with its score, of which higher is better; with none, after each epoch."""

    def step_batch(self, batch_num_total: int | None = None) -> None:
        """Called after each applied update with the number of those so far."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        pass


class LearningRateScheduler(Scheduler, Registrable):
    pass


class MomentumScheduler(Scheduler, Registrable):
    pass
