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
    """Falls along a cosine, a little after each validation, and then starts again from the top (SGDR).

    Args:
        t_initial: The validations in the first cycle.
        t_mul: Each cycle is this many times as long as the one before.
        eta_min: The rate towards which each cycle falls.
        eta_mul: Each cycle starts this many times as high as the one before.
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
        self.t_initial = t_initial
        self.t_mul = t_mul
        self.eta_min = eta_min
        self.eta_mul = eta_mul
        self.set_values(self.get_values())

    def value(self, base: float) -> float:
        cycle = 0
        done = self.last_epoch + 1
        while done >= self._length_of(cycle):
            done -= self._length_of(cycle)
            cycle += 1
        top = base * self.eta_mul**cycle
        return self.eta_min + (top - self.eta_min) * cosine_descent(done / self._length_of(cycle))

    def _length_of(self, cycle: int) -> int:
        return max(1, int(self.t_initial * self.t_mul**cycle))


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
        self._build = build
        self._first_values = self.current_values()
        self._replay([None] * (last_epoch + 1))

    def _replay(self, scores: Sequence[float | None]) -> None:
        stand_in = _StandIn([{"params": [], "lr": rate} for rate in self._first_values], {"lr": 0.0})
        self._schedule = self._build(stand_in)
        self._scores = list(scores)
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
    """Cuts the rate at even intervals.

    Args:
        step_size: The validations from one cut to the next.
        gamma: What the rate is multiplied by at each cut.
    """

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        check_positive(step_size=step_size, gamma=gamma)
        super().__init__(optimizer, partial(lr_scheduler.StepLR, step_size=step_size, gamma=gamma), last_epoch)


@LearningRateScheduler.register("multi_step")
class MultiStepLearningRateScheduler(_TorchScheduler):
    """Cuts the rate at chosen points of the run.

    Args:
        milestones: The rate is cut when the number of validations so far reaches each of these.
        gamma: What the rate is multiplied by at each cut.
    """

    def __init__(self, optimizer: Optimizer, milestones: list[int], gamma: float = 0.1, last_epoch: int = -1) -> None:
        check_positive(gamma=gamma)
        super().__init__(optimizer, partial(lr_scheduler.MultiStepLR, milestones=milestones, gamma=gamma), last_epoch)


@LearningRateScheduler.register("exponential")
class ExponentialLearningRateScheduler(_TorchScheduler):
    """Cuts the rate after every validation.

    Args:
        gamma: What the rate is multiplied by at each cut.
    """

    def __init__(self, optimizer: Optimizer, gamma: float = 0.1, last_epoch: int = -1) -> None:
        check_positive(gamma=gamma)
        super().__init__(optimizer, partial(lr_scheduler.ExponentialLR, gamma=gamma), last_epoch)


@LearningRateScheduler.register("reduce_on_plateau")
class ReduceOnPlateauLearningRateScheduler(_TorchScheduler):
    """Cuts the rate when the validation score has stopped improving.

    Args:
        mode: Does nothing, and is accepted for AllenNLP's configs. The sign of the trainer's `validation_metric` says
            what an improvement is.
        factor: What the rate is multiplied by at each cut. It must be below 1.
        patience: The rate is cut once more than this many validations in a row have failed to improve.
        verbose: Logs the new rate at each cut.
        threshold_mode: Whether `threshold` is a fraction of the best score (`rel`) or a difference from it (`abs`).
        threshold: A score must beat the best by more than this to count as an improvement.
        cooldown: The validations after a cut that do not count towards `patience`.
        min_lr: No cut takes the rate below this. A list has one for each parameter group, and a last one for the
            parameters in none.
        eps: A cut that would change the rate by no more than this is not made.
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
        self._threshold = threshold
        self._is_relative = threshold_mode == "rel"
        self._verbose = verbose
        build = partial(
            lr_scheduler.ReduceLROnPlateau,
            mode="max",
            factor=factor,
            patience=patience,
            threshold=threshold,
            threshold_mode="abs",
            cooldown=cooldown,
            min_lr=min_lr,
            eps=eps,
        )
        super().__init__(optimizer, build)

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
