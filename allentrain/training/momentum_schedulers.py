"""Schedules for an optimizer's momentum."""

from collections.abc import Sequence

import torch

from allentrain.common import Registrable
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.training.updates.base_scheduler import Curve, Scheduler


class MomentumScheduler(Scheduler, Registrable):
    """Sets `momentum` or, in an optimizer like Adam, the first of `betas`.

    Args:
        last_epoch: Starts the schedule part of the way through, as if this many validations, plus one, were already
            done. A resumed run does not need it.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, last_epoch: int = -1) -> None:
        if not all("momentum" in group or "betas" in group for group in optimizer.param_groups):
            raise ConfigurationError("The optimizer has no momentum to schedule. Use one such as sgd or adam.")
        super().__init__(optimizer, "momentum", last_epoch)

    def current_values(self) -> list[float]:
        return [group["betas"][0] if "betas" in group else group["momentum"] for group in self.optimizer.param_groups]

    def set_values(self, values: Sequence[float]) -> None:
        for group, value in zip(self.optimizer.param_groups, map(float, values), strict=True):
            if "betas" in group:
                group["betas"] = (value, *group["betas"][1:])
            else:
                group["momentum"] = value


@MomentumScheduler.register("inverted_triangular")
class InvertedTriangular(Curve, MomentumScheduler):
    """Lowers the momentum in a straight line, raises it again to the optimizer's own, and leaves it there.

    Args:
        cool_down: The validations over which the momentum falls.
        warm_up: The validations over which it then rises again.
        ratio: At its lowest, the momentum is the optimizer's own divided by this.
    """

    def __init__(
        self, optimizer: torch.optim.Optimizer, cool_down: int, warm_up: int, ratio: float = 10, last_epoch: int = -1
    ) -> None:
        check_positive(cool_down=cool_down, warm_up=warm_up, ratio=ratio)
        super().__init__(optimizer, last_epoch)
        self.cool_down = cool_down
        self.warm_up = warm_up
        self.ratio = ratio
        self.set_values(self.get_values())

    def value(self, base: float) -> float:
        done = self.last_epoch + 1
        falling = done / self.cool_down
        rising = 1 - (done - self.cool_down) / self.warm_up
        depth = max(0, min(falling, rising))
        return base - depth * (base - base / self.ratio)
