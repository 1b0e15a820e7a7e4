"""A table of the model's parameters, in the log."""

import logging
from typing import override

from allentrain import distributed
from allentrain.training.callbacks.callback import Trainer, TrainerCallback
from allentrain.training.updates.freezing import summarize_parameters

logger = logging.getLogger(__name__)


@TrainerCallback.register("parameter_summary")
class ParameterSummaryCallback(TrainerCallback):
    """Logs each parameter's name, shape and size, and whether it is frozen, as the first epoch starts."""

    @override
    def on_epoch_start(self, trainer: Trainer) -> None:
        if trainer.progress.epoch == 0 and distributed.is_primary():
            table = summarize_parameters(trainer.model)
            logger.info("The model's parameters:\n%s", table)
            trainer.callbacks.log({"parameters": table})
