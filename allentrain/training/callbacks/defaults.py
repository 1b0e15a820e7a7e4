"""The callbacks that every run has, unless it asks for none."""

from allentrain.training.callbacks.callback import TrainerCallback
from allentrain.training.callbacks.console import ConsoleLoggerCallback
from allentrain.training.callbacks.resources import ResourcesCallback
from allentrain.training.callbacks.step_log import StepLogCallback


def default_callbacks(serialization_dir: str | None) -> list[TrainerCallback]:
    return [
        ResourcesCallback(serialization_dir),
        ConsoleLoggerCallback(serialization_dir, should_log_inputs=False),
        *([StepLogCallback(serialization_dir)] if serialization_dir else []),
    ]
