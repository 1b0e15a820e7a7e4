"""Schedules that change the rate after each validation, which by default is after each epoch."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

from torch.optim import Optimizer, lr_scheduler

from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.training import optimizers
from allentrain.training.learning_rate_schedulers.learning_rate_scheduler import LearningRateScheduler
from allentrain.training.learning_rate_schedulers.per_update import cosine_descent
from allentrain.training.updates.base_scheduler import Curve

logger = logging.getLogger(__name__)


@LearningRateScheduler.register("cosine")
class CosineWithRestarts(Curve, LearningRateScheduler):
    """Falls along a cosine towards `eta_min` for `t_initial` validations, and starts again (SGDR).

    Each cycle is `t_mul` times as long as the one before, and starts `eta_mul` times as high.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        t_initial: int,
        t_mul: float = 1.0,
        eta_min: float = 0.0,
        eta_mul: float = 1.0,
        last_epoch: int = -1,
    ) -> None:
        check_positive(t_initial=t_initial, t_mul=t_mul, eta_mul=eta_mul)
        super().__init__(optimizer, last_epoch)
        self.t_initial, self.t_mul, self.eta_min, self.eta_mul = t_initial, t_mul, eta_min, eta_mul
        self.set_values(self.get_values())

    def value(self, base: float) -> float:
        cycle, done = 0, self.last_epoch + 1
        while done >= (length := max(1, int(self.t_initial * self.t_mul**cycle))):
            cycle, done = cycle + 1, done - length
        return self.eta_min + (base * self.eta_mul**cycle - self.eta_min) * cosine_descent(done / length)


class _StandIn(optimizers.Optimizer):
    def step(self, closure: Any = None) -> Any:
        pass


class _TorchScheduler(LearningRateScheduler):
    """Runs one of torch's schedules on a stand-in optimizer.

    Those work from the rate before, and save their settings with their state. So the state here is the scores so
    far, which are replayed on whatever rate the optimizer now starts from.
    """

    def __init__(self, optimizer: Optimizer, build: Callable[[Optimizer], Any], last_epoch: int = -1) -> None:
        super().__init__(optimizer, last_epoch)
        self._build, self._first_values = build, self.current_values()
        self._replay([None] * (last_epoch + 1))

    def _replay(self, scores: Sequence[float | None]) -> None:
        stand_in = _StandIn([{"params": [], "lr": rate} for rate in self._first_values], {"lr": 0.0})
        self._schedule, self._scores = self._build(stand_in), list(scores)
        stand_in.step()  # Or torch warns that the first value is passed over.
        for score in scores:
            self._advance(score)
        self.set_values(self.get_values())

    def _advance(self, score: float | None) -> None:
        self._schedule.step()

    def get_values(self) -> list[float]:
        return [group["lr"] for group in self._schedule.optimizer.param_groups]

    def step(self, metric: float | None = None) -> None:
        self._scores.append(metric)
        self._advance(metric)
        super().step(metric)

    def state_dict(self) -> dict[str, Any]:
        return {"scores": list(self._scores)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["scores"] != self._scores:
            self._replay(state_dict["scores"])
        self.last_epoch = len(self._scores) - 1


@LearningRateScheduler.register("step")
class StepLearningRateScheduler(_TorchScheduler):
    """Multiplies the rate by `gamma` after every `step_size` validations."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        check_positive(step_size=step_size, gamma=gamma)
        super().__init__(optimizer, partial(lr_scheduler.StepLR, step_size=step_size, gamma=gamma), last_epoch)


@LearningRateScheduler.register("multi_step")
class MultiStepLearningRateScheduler(_TorchScheduler):
    """Multiplies the rate by `gamma` when the number of validations reaches each of `milestones`."""

    def __init__(self, optimizer: Optimizer, milestones: list[int], gamma: float = 0.1, last_epoch: int = -1) -> None:
        check_positive(gamma=gamma)
        super().__init__(optimizer, partial(lr_scheduler.MultiStepLR, milestones=milestones, gamma=gamma), last_epoch)


@LearningRateScheduler.register("exponential")
class ExponentialLearningRateScheduler(_TorchScheduler):
    """Multiplies the rate by `gamma` after each validation."""

    def __init__(self, optimizer: Optimizer, gamma: float = 0.1, last_epoch: int = -1) -> None:
        check_positive(gamma=gamma)
        super().__init__(optimizer, partial(lr_scheduler.ExponentialLR, gamma=gamma), last_epoch)


@LearningRateScheduler.register("reduce_on_plateau")
class ReduceOnPlateauLearningRateScheduler(_TorchScheduler):
    """Multiplies the rate by `factor` once more than `patience` validations in a row have failed to improve.

    The sign of the trainer's `validation_metric` says what an improvement is, so `mode` has no effect.
    """

    watches_metric = True

    def __init__(
        self,
        optimizer: Optimizer,
        mode: Literal["min", "max"] = "min",
        factor: float = 0.1,
        patience: int = 10,
        verbose: bool = False,
        threshold_mode: Literal["rel", "abs"] = "rel",
        threshold: float = 0.0001,
        cooldown: int = 0,
        min_lr: float | list[float] = 0,
        eps: float = 1e-08,
    ) -> None:
        check_positive(factor=factor)
        self._threshold, self._is_relative, self._verbose = threshold, threshold_mode == "rel", verbose
        plateau = lr_scheduler.ReduceLROnPlateau
        super().__init__(
            optimizer, lambda inner: plateau(inner, "max", factor, patience, threshold, "abs", cooldown, min_lr, eps)
        )

    def _advance(self, score: float | None) -> None:
        if score is None:
            raise ConfigurationError("reduce_on_plateau needs validation data.")
        # torch's relative threshold has the wrong sign for a negative score, which a loss gives.
        if self._is_relative and math.isfinite(self._schedule.best):
            self._schedule.threshold = self._threshold * abs(self._schedule.best)
        self._schedule.step(score)

    def step(self, metric: float | None = None) -> None:
        before = self.get_values()
        super().step(metric)
        if self._verbose and self.get_values() != before:
            logger.info("Validation has stopped improving. The learning rate is now %g.", max(self.get_values()))
