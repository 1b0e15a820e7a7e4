"""The callbacks that every run has, unless it asks for none."""

from allentrain.training.callbacks.callback import TrainerCallback
from allentrain.training.callbacks.console import ConsoleLoggerCallback
from allentrain.training.callbacks.resources import ResourcesCallback
from allentrain.training.callbacks.step_log import StepLogCallback


def default_callbacks(serialization_dir: str | None) -> list[TrainerCallback]:
    callbacks = [
        ResourcesCallback(serialization_dir),
        ConsoleLoggerCallback(serialization_dir, should_log_inputs=False),
    ]
    if serialization_dir:
        callbacks.append(StepLogCallback(serialization_dir))
    return callbacks
