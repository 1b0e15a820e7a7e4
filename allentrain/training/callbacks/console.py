"""Progress and each epoch's scores, on standard error."""

import logging
import os
import sys
import time
from typing import Any

from overrides import override
from tqdm import tqdm

from allentrain import distributed
from allentrain.common.logging import FILE_FRIENDLY_VARIABLE
from allentrain.evaluation import Metrics
from allentrain.training.callbacks.callback import Trainer, TrainerCallback
from allentrain.training.updater import BatchGroup, Update

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 10.0
SECONDS_BETWEEN_REDRAWS = 0.2


def describe(metrics: Metrics) -> str:
    """One line of the numbers among `metrics`. A name that starts with an underscore is not for display."""
    shown = {name: value for name, value in metrics.items() if isinstance(value, int | float) and name[:1] != "_"}
    return ", ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}" for name, value in shown.items()
    )


@TrainerCallback.register("console_logger")
class ConsoleLoggerCallback(TrainerCallback):
    """Draws a progress bar on a terminal, and writes a plain line every ten seconds anywhere else."""

    def __init__(self, serialization_dir: str | None = None, should_log_inputs: bool = False) -> None:
        super().__init__(serialization_dir)
        self._should_log_inputs = should_log_inputs
        self._bar: Any = None
        self._shown_at = time.monotonic()

    @override
    def on_batch_end(self, trainer: Trainer, group: BatchGroup, updates: list[Update]) -> None:
        if not distributed.is_primary():
            return
        if self._should_log_inputs and group:
            self._should_log_inputs = False
            logger.info("The first batch: %s", group[0])
        progress, now = trainer.progress, time.monotonic()
        if self._bar is None:
            self._draws = sys.stderr.isatty() and not os.environ.get(FILE_FRIENDLY_VARIABLE)
            self._total = trainer.steps_in_epoch(progress.epoch)
            self._bar = tqdm(
                desc=f"Epoch {progress.epoch}",
                total=self._total,
                initial=progress.epoch_steps,
                leave=False,
                disable=not self._draws,
            )
        if now - self._shown_at < (SECONDS_BETWEEN_REDRAWS if self._draws else SECONDS_BETWEEN_LINES):
            return
        self._shown_at, scores = now, describe(trainer.running_metrics())
        if self._draws:
            self._bar.set_postfix_str(scores, refresh=False)
            self._bar.update(progress.epoch_steps - self._bar.n)
        else:
            logger.info("Epoch %d, step %d of %s: %s", progress.epoch, progress.epoch_steps, self._total or "?", scores)

    @override
    def on_validation_start(self, trainer: Trainer) -> None:
        self._close_bar()

    @override
    def on_validation_end(self, trainer: Trainer, metrics: Metrics) -> None:
        if distributed.is_primary():
            best = " (the best so far)" if trainer.history.best_step == trainer.progress.step else ""
            logger.info(
                "Epoch %d, step %d, validation: %s%s",
                trainer.progress.epoch,
                trainer.progress.step,
                describe(metrics),
                best,
            )

    @override
    def on_epoch(
        self, trainer: Trainer, metrics: dict[str, Any], epoch: int, is_primary: bool = True, **kwargs: Any
    ) -> None:
        self._close_bar()
        if is_primary:
            logger.info(
                "Epoch %d, step %d, training: %s", epoch, trainer.progress.step, describe(trainer.history.training)
            )

    @override
    def on_end(
        self,
        trainer: Trainer,
        metrics: dict[str, Any] | None = None,
        epoch: int | None = None,
        is_primary: bool = True,
        **kwargs: Any,
    ) -> None:
        self._close_bar()

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
