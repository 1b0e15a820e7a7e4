"""AllenNLP's two callbacks that count epochs."""

import math
from typing import Any, override

from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.training.callbacks.callback import Trainer, TrainerCallback
from allentrain.training.validation.timing import ValidationSchedule


@TrainerCallback.register("track_epoch_callback")
class TrackEpochCallback(TrainerCallback):
    """Keeps the number of epochs that are done in the model's attribute `epoch`."""

    @override
    def on_prepare(self, trainer: Trainer) -> None:
        _set_epoch(trainer.model, 0)

    @override
    def on_start(self, trainer: Trainer, is_primary: bool = True, **kwargs: Any) -> None:
        super().on_start(trainer)
        _set_epoch(trainer.model, trainer.progress.epoch)

    @override
    def on_epoch(
        self, trainer: Trainer, metrics: dict[str, Any], epoch: int, is_primary: bool = True, **kwargs: Any
    ) -> None:
        _set_epoch(trainer.model, epoch + 1)


def _set_epoch(model: Any, epoch: int) -> None:
    model.epoch = epoch


@TrainerCallback.register("should_validate_callback")
class ShouldValidateCallback(TrainerCallback):
    """Validates after some epochs only, as in AllenNLP. The trainer's `validation_schedule` does the same job.

    Args:
        validation_start: The number, from 0, of the first epoch that may be followed by a validation.
        validation_interval: Only the epochs whose number, from 0, is a multiple of this are followed by a validation.
    """

    def __init__(
        self,
        serialization_dir: str | None = None,
        validation_start: int | None = None,
        validation_interval: int | None = None,
    ) -> None:
        super().__init__(serialization_dir)
        check_positive(validation_interval=validation_interval)
        interval = validation_interval or 1
        first = math.ceil(max(0, validation_start or 0) / interval) * interval
        self._schedule = ValidationSchedule(every_epochs=interval, after_epochs=first + 1)

    @override
    def on_prepare(self, trainer: Trainer) -> None:
        if trainer.validator.schedule not in (ValidationSchedule(), self._schedule):
            raise ConfigurationError("should_validate_callback and validation_schedule do the same job. Keep one.")
        trainer.validator.schedule = self._schedule
