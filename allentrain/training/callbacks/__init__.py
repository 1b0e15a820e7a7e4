"""Code that runs at set points of training."""

from allentrain.training.callbacks.callback import Callbacks, TrainerCallback
from allentrain.training.callbacks.console import ConsoleLoggerCallback

__all__ = ["Callbacks", "ConsoleLoggerCallback", "TrainerCallback", "default_callbacks"]


def default_callbacks(serialization_dir: str | None) -> list[TrainerCallback]:
    return [ConsoleLoggerCallback(serialization_dir)]
