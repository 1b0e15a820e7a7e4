"""Code that runs at set points of training."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.training.callbacks.attention_plots import AttentionPlotsCallback
    from allentrain.training.callbacks.callback import TrainerCallback
    from allentrain.training.callbacks.callback_list import Callbacks
    from allentrain.training.callbacks.console import ConsoleLoggerCallback
    from allentrain.training.callbacks.defaults import default_callbacks
    from allentrain.training.callbacks.entries import Histogram, Picture
    from allentrain.training.callbacks.epochs import ShouldValidateCallback, TrackEpochCallback
    from allentrain.training.callbacks.gradual_unfreezing import GradualUnfreezingCallback, Stage
    from allentrain.training.callbacks.log_writer import LogWriterCallback
    from allentrain.training.callbacks.parameter_summary import ParameterSummaryCallback
    from allentrain.training.callbacks.resources import ResourcesCallback
    from allentrain.training.callbacks.step_log import StepLogCallback
    from allentrain.training.callbacks.tensorboard import TensorBoardCallback
    from allentrain.training.callbacks.weights_and_biases import WandBCallback
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "AttentionPlotsCallback",
    "Callbacks",
    "ConsoleLoggerCallback",
    "GradualUnfreezingCallback",
    "Histogram",
    "LogWriterCallback",
    "ParameterSummaryCallback",
    "Picture",
    "ResourcesCallback",
    "ShouldValidateCallback",
    "Stage",
    "StepLogCallback",
    "TensorBoardCallback",
    "TrackEpochCallback",
    "TrainerCallback",
    "WandBCallback",
    "default_callbacks",
]
