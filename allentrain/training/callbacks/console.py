"""Progress and scores, on standard error."""

import logging
import os
import sys
from collections.abc import Callable
from datetime import timedelta
from functools import cache, partial
from time import monotonic
from typing import Any, override

from allentrain import distributed
from allentrain.common.checks import check_positive
from allentrain.common.runtime.logging import FILE_FRIENDLY_VARIABLE
from allentrain.data import TensorDict
from allentrain.evaluation import Loss, Metrics
from allentrain.training.callbacks.callback import Trainer, TrainerCallback
from allentrain.training.callbacks.entries import numbers_among
from allentrain.training.updates.updater import BatchGroup, Update

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_REDRAWS = 0.2


def describe(metrics: Metrics) -> str:
    """One line of the numbers among `metrics`. A name that starts with an underscore is not for display."""
    line = ", ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in numbers_among(metrics).items()
        if not name.startswith("_")
    )
    # Names hold the data's labels, whose control characters a terminal would obey.
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)


class Meter:
    """Shows how far a task is: as a bar on a terminal, and elsewhere as a line in the log now and then."""

    def __init__(
        self, title: str, unit: str, done: int, total: Callable[[], int | None], seconds_between_lines: float
    ) -> None:
        self._title = title
        self._unit = unit
        self._total = total
        self.done = done
        self._done_at_start = done
        self._started_at = monotonic()
        self._shown_at = self._started_at
        self._pause = seconds_between_lines
        self._bar = None
        if sys.stderr.isatty() and not os.environ.get(FILE_FRIENDLY_VARIABLE):
            from tqdm import tqdm

            options: dict[str, Any] = {"leave": False, "dynamic_ncols": True, "mininterval": 0, "miniters": 0}
            self._pause = SECONDS_BETWEEN_REDRAWS
            self._bar = tqdm(desc=title, total=total(), initial=done, unit=unit, **options)

    def show(self, done: int, metrics: Callable[[], Metrics]) -> None:
        self.done = done
        now = monotonic()
        if now - self._shown_at < self._pause:
            return
        self._shown_at = now
        scores = describe(metrics())
        if self._bar is not None:
            self._bar.set_postfix_str(scores, refresh=False)
            self._bar.update(done - self._bar.n)
            return
        line = f"{self._title}, {self._unit} {done}"
        total = self._total()
        if total and done > self._done_at_start:
            left = (now - self._started_at) * max(0, total - done) / (done - self._done_at_start)
            line += f" of {total}, {timedelta(seconds=round(left))} left"
        if scores:
            line += f": {scores}"
        logger.info("%s", line)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@TrainerCallback.register("console_logger")
class ConsoleLoggerCallback(TrainerCallback):
    """Shows progress, and each validation's and epoch's scores. It is on by default.

    Args:
        should_log_inputs: Logs the tensors of the run's first batch. The logger that a run has by default does not.
        seconds_between_lines: Where there is no terminal for a progress bar, a line of progress is logged this often.
    """

    only_reports = True

    def __init__(
        self, serialization_dir: str | None = None, should_log_inputs: bool = True, seconds_between_lines: float = 10.0
    ) -> None:
        super().__init__(serialization_dir)
        check_positive(seconds_between_lines=seconds_between_lines)
        self._should_log_inputs = should_log_inputs
        self._seconds_between_lines = seconds_between_lines
        self._meter: Meter | None = None
        self._is_validating = False

    @override
    def on_batch_end(self, trainer: Trainer, group: BatchGroup, updates: list[Update]) -> None:
        progress = trainer.progress
        if self._meter is not None:
            self._meter.show(progress.epoch_steps, trainer.running_metrics)
        elif distributed.is_primary():
            if self._should_log_inputs and progress.step == 1 and group:
                logger.info("The first batch: %r", group[0])
            total = cache(partial(trainer.steps_in_epoch, progress.epoch))
            title = f"Epoch {progress.epoch}"
            self._meter = Meter(title, "step", progress.epoch_steps, total, self._seconds_between_lines)

    @override
    def on_validation_start(self, trainer: Trainer) -> None:
        self._close_meter()
        if distributed.is_primary():
            self._meter = Meter("Validation", "batch", 0, lambda: None, self._seconds_between_lines)
            self._is_validating = True

    @override
    def on_validation_batch_end(self, trainer: Trainer, batch: TensorDict, loss: Loss) -> None:
        if self._meter is not None and self._is_validating:
            self._meter.show(self._meter.done + 1, metrics=dict)

    @override
    def on_validation_end(self, trainer: Trainer, metrics: Metrics) -> None:
        self._close_meter()
        if distributed.is_primary():
            progress = trainer.progress
            best = " (the best so far)" if trainer.history.best_step == progress.step else ""
            logger.info("Epoch %d, step %d, validation: %s%s", progress.epoch, progress.step, describe(metrics), best)

    @override
    def on_epoch(
        self, trainer: Trainer, metrics: dict[str, Any], epoch: int, is_primary: bool = True, **kwargs: Any
    ) -> None:
        self._close_meter()
        if is_primary:
            scores = describe(trainer.history.training)
            logger.info("Epoch %d, step %d, training: %s", epoch, trainer.progress.step, scores)

    @override
    def on_end(
        self,
        trainer: Trainer,
        metrics: dict[str, Any] | None = None,
        epoch: int | None = None,
        is_primary: bool = True,
        **kwargs: Any,
    ) -> None:
        self._close_meter()

    def _close_meter(self) -> None:
        if self._meter is not None:
            self._meter.close()
        self._meter = None
        self._is_validating = False
