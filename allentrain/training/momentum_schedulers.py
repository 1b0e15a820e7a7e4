"""Schedules for an optimizer's momentum."""

from collections.abc import Sequence

import torch

from allentrain.common import Registrable
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.training.updates.base_scheduler import Curve, Scheduler


class MomentumScheduler(Scheduler, Registrable):
    """Sets `momentum` or, in an optimizer like Adam, the first of `betas`."""

    def __init__(self, optimizer: torch.optim.Optimizer, last_epoch: int = -1) -> None:
        if not all("momentum" in group or "betas" in group for group in optimizer.param_groups):
            raise ConfigurationError("The optimizer has no momentum to schedule. Use one such as sgd or adam.")
        super().__init__(optimizer, "momentum", last_epoch)

    def current_values(self) -> list[float]:
        return [group["betas"][0] if "betas" in group else group["momentum"] for group in self.optimizer.param_groups]

    def set_values(self, values: Sequence[float]) -> None:
        for group, value in zip(self.optimizer.param_groups, map(float, values), strict=True):
            group |= {"betas": (value, *group["betas"][1:])} if "betas" in group else {"momentum": value}


@MomentumScheduler.register("inverted_triangular")
class InvertedTriangular(Curve, MomentumScheduler):
    """Falls to 1 / `ratio` of the momentum over `cool_down` validations, and rises again over `warm_up`."""

    def __init__(
        self, optimizer: torch.optim.Optimizer, cool_down: int, warm_up: int, ratio: float = 10, last_epoch: int = -1
    ) -> None:
        check_positive(cool_down=cool_down, warm_up=warm_up, ratio=ratio)
        super().__init__(optimizer, last_epoch)
        self.cool_down, self.warm_up, self.ratio = cool_down, warm_up, ratio
        self.set_values(self.get_values())

    def value(self, base: float) -> float:
        done = self.last_epoch + 1
        depth = max(0, min(done / self.cool_down, 1 - (done - self.cool_down) / self.warm_up))
        return base - depth * (base - base / self.ratio)
