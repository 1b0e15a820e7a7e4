"""When to validate."""

import math
from dataclasses import dataclass

from allentrain.common import FromParams
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.training.loop.progress import Progress, check_not_negative


@dataclass
class ValidationSchedule(FromParams):
    """Every so many steps or epochs; by default, every epoch. The last step of a run is always validated too.

    Args:
        every_steps: Validate whenever the number of steps is a multiple of this.
        every_epochs: Validate after this many epochs. Below 1 it is a fraction of an epoch, whose length must be known.
        after_steps: No validation is due before this many steps are done, but for `at_start`.
        after_epochs: No validation is due before this many epochs are done, but for `at_start`.
        at_start: Also validate before the first step, so that the starting weights can be the best.
    """

    every_steps: int | None = None
    every_epochs: float | None = None
    after_steps: int = 0
    after_epochs: int = 0
    at_start: bool = False

    def __post_init__(self) -> None:
        check_positive(every_steps=self.every_steps, every_epochs=self.every_epochs)
        check_not_negative(after_steps=self.after_steps, after_epochs=self.after_epochs)
        if self.every_epochs is None and self.every_steps is None:
            self.every_epochs = 1
        if self.every_epochs and self.every_epochs > 1 and self.every_epochs % 1:
            raise ConfigurationError(f"every_epochs must be below 1 or a whole number, not {self.every_epochs}.")

    @property
    def needs_epoch_length(self) -> bool:
        return self.every_epochs is not None and self.every_epochs < 1

    def is_due(self, progress: Progress, epoch_is_over: bool, steps_in_epoch: int | None) -> bool:
        if progress.step == 0:
            return self.at_start
        epochs_done = progress.epochs_done(epoch_is_over)
        if progress.step < self.after_steps or epochs_done < self.after_epochs or progress.epoch_steps == 0:
            return False
        if self.every_steps and progress.step % self.every_steps == 0:
            return True
        if self.every_epochs is None:
            return False
        if epoch_is_over:
            return self.every_epochs < 1 or (epochs_done - self.after_epochs) % self.every_epochs == 0
        if self.every_epochs < 1 and steps_in_epoch:
            interval = self.every_epochs * steps_in_epoch
            return _whole_intervals(progress.epoch_steps, interval) > _whole_intervals(
                progress.epoch_steps - 1, interval
            )
        return False


def _whole_intervals(steps: int, interval: float) -> int:
    # Rounded first, or 2.9999999999999996 would count as two.
    return math.floor(round(steps / interval, 9))
