"""Schedules that change the rate at every update."""

import math

from torch.optim import Optimizer

from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.training.learning_rate_schedulers.learning_rate_scheduler import (
    LearningRateScheduler,
    PerUpdateScheduler,
)
from allentrain.training.updates.base_scheduler import Lengths, known


@LearningRateScheduler.register("constant")
class ConstantLearningRateScheduler(PerUpdateScheduler):
    """Keeps the optimizer's own rate. It is of use as a phase of `combined`."""

    def value(self, base: float) -> float:
        return base


@LearningRateScheduler.register("noam")
class NoamLR(PerUpdateScheduler):
    """Rises in a straight line, then falls with the inverse square root of the update's number (Vaswani et al. 2017).

    The optimizer's own rate plays no part: the peak is `factor` / √(`model_size` × `warmup_steps`).

    Args:
        model_size: The width of the model's hidden layers. A wider model gets a lower rate.
        warmup_steps: The updates over which the rate rises to its peak.
        factor: Multiplies the rate at every update.
    """

    def __init__(
        self, optimizer: Optimizer, model_size: int, warmup_steps: int, factor: float = 1.0, last_epoch: int = -1
    ) -> None:
        check_positive(model_size=model_size, warmup_steps=warmup_steps, factor=factor)
        super().__init__(optimizer, last_epoch)
        self.warmup_steps = warmup_steps
        self.peak = factor / math.sqrt(model_size * warmup_steps)

    def value(self, base: float) -> float:
        return self.peak * min(self.update / self.warmup_steps, math.sqrt(self.warmup_steps / self.update))


@LearningRateScheduler.register("polynomial_decay")
class PolynomialDecay(PerUpdateScheduler):
    """Rises in a straight line, then falls until the last update.

    Args:
        num_epochs: The epochs that the schedule is fitted to. The trainer supplies its own number.
        num_steps_per_epoch: The updates in one epoch. The trainer supplies it, if the data loader has a length.
        power: The shape of the fall: the fraction of it that is left is raised to this power. 1 is a straight line, and
            more falls faster at first.
        warmup_steps: The updates over which the rate rises to the optimizer's `lr`. A number below 1 is a fraction of
            all the updates.
        end_learning_rate: The rate of the last update, and of any after it.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        num_epochs: int | None = None,
        num_steps_per_epoch: int | None = None,
        power: float = 1.0,
        warmup_steps: float = 0,
        end_learning_rate: float = 0.0,
        last_epoch: int = -1,
        lengths: Lengths | None = None,
    ) -> None:
        _check_not_negative(power=power, warmup_steps=warmup_steps, end_learning_rate=end_learning_rate)
        super().__init__(optimizer, last_epoch)
        self.total_steps = (lengths or Lengths()).total(num_epochs, num_steps_per_epoch)
        self.warmup_steps = _in_updates(warmup_steps, self.total_steps)
        self.power = power
        self.end_learning_rate = end_learning_rate

    def value(self, base: float) -> float:
        if self.update < self.warmup_steps:
            return base * self.update / self.warmup_steps
        if self.update >= self.total_steps:
            return self.end_learning_rate
        left = (self.total_steps - self.update) / (self.total_steps - self.warmup_steps)
        return self.end_learning_rate + (base - self.end_learning_rate) * left**self.power


@LearningRateScheduler.register("linear_with_warmup")
class LinearWithWarmup(PolynomialDecay):
    """Rises for `warmup_steps` updates, then falls in a straight line to 0."""

    def __init__(
        self,
        optimizer: Optimizer,
        num_epochs: int | None = None,
        num_steps_per_epoch: int | None = None,
        warmup_steps: float = 100,
        last_epoch: int = -1,
        lengths: Lengths | None = None,
    ) -> None:
        super().__init__(
            optimizer,
            num_epochs,
            num_steps_per_epoch,
            power=1.0,
            warmup_steps=warmup_steps,
            end_learning_rate=0.0,
            last_epoch=last_epoch,
            lengths=lengths,
        )


@LearningRateScheduler.register("constant_with_warmup")
class ConstantWithWarmupLearningRateScheduler(PerUpdateScheduler):
    """Rises in a straight line from 0, as in Transformers, and then stays level.

    Args:
        num_warmup_steps: The updates over which the rate rises to the optimizer's `lr`.
    """

    def __init__(self, optimizer: Optimizer, num_warmup_steps: int, last_epoch: int = -1) -> None:
        _check_not_negative(num_warmup_steps=num_warmup_steps)
        super().__init__(optimizer, last_epoch)
        self.warmup_steps = num_warmup_steps

    def value(self, base: float) -> float:
        done = self.update - 1
        if done < self.warmup_steps:
            return base * done / self.warmup_steps
        return base * self._after_warmup(done - self.warmup_steps)

    def _after_warmup(self, steps: int) -> float:
        return 1.0


@LearningRateScheduler.register("cosine_with_warmup")
class CosineWithWarmupLearningRateScheduler(ConstantWithWarmupLearningRateScheduler):
    """Rises in a straight line from 0, then follows a cosine wave from its top.

    Args:
        num_warmup_steps: The updates over which the rate rises to the optimizer's `lr`. A number below 1 is a fraction
            of all the updates.
        num_training_steps: The updates that the schedule is fitted to, with the warm-up. The trainer supplies the run's
            own number.
        num_cycles: How many whole waves follow the warm-up. Half a wave falls to 0 once, at the end.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        num_warmup_steps: float,
        num_training_steps: int | None = None,
        num_cycles: float = 0.5,
        last_epoch: int = -1,
    ) -> None:
        check_positive(num_cycles=num_cycles)
        total = known("num_training_steps", num_training_steps)
        super().__init__(optimizer, _in_updates(num_warmup_steps, total), last_epoch)
        self.decay_steps = max(1, total - self.warmup_steps)
        self.num_cycles = num_cycles

    def _after_warmup(self, steps: int) -> float:
        return cosine_descent(2 * self.num_cycles * min(1, steps / self.decay_steps))


@LearningRateScheduler.register("cosine_hard_restarts_with_warmup")
class CosineHardRestartsWithWarmupLearningRateScheduler(CosineWithWarmupLearningRateScheduler):
    """Rises in a straight line from 0, then falls along a cosine to 0 and jumps back to the top, in equal cycles.

    Args:
        num_cycles: How many times the rate falls to 0 after the warm-up.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        num_warmup_steps: float,
        num_training_steps: int | None = None,
        num_cycles: int = 1,
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, num_warmup_steps, num_training_steps, num_cycles, last_epoch)

    def _after_warmup(self, steps: int) -> float:
        if steps >= self.decay_steps:
            return 0.0
        cycles_done = self.num_cycles * steps / self.decay_steps
        return cosine_descent(cycles_done % 1)


def cosine_descent(fraction: float) -> float:
    """From 1 at the fraction 0, to 0 at the fraction 1."""
    return (1 + math.cos(math.pi * fraction)) / 2


def _in_updates(warmup: float, total: int) -> int:
    """A warm-up below 1 is a fraction of all the updates."""
    return round(warmup * total if 0 < warmup < 1 else warmup)


def _check_not_negative(**values: float) -> None:
    for name, value in values.items():
        if value < 0:
            raise ConfigurationError(f"{name} must be 0 or more, not {value}.")
