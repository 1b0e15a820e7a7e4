"""A number for a text."""

from typing import Any, Literal, override

from torch import Tensor, nn

from allentrain.common.checks import ConfigurationError
from allentrain.metrics import MeanAbsoluteError, PearsonCorrelation, SpearmanCorrelation
from allentrain.models.model import Model, Outputs
from allentrain.tasks.classification.basic_classifier import BasicClassifier

_LOSSES = {"mse": nn.functional.mse_loss, "mae": nn.functional.l1_loss, "huber": nn.functional.huber_loss}


@Model.register("regressor")
class Regressor(BasicClassifier):
    """The layers of `basic_classifier`, with one output: the `value`. Its reader's `label_type` must be `number`.

    Args:
        loss: `mse` is the squared error and `mae` the absolute one, which outliers sway less. `huber` is squared below
            1 and absolute above.
    """

    for_task = "regression"
    refused_keys = ("num_labels", "class_weights", "label_smoothing")

    def __init__(self, *, loss: Literal["mse", "mae", "huber"] = "mse", **kwargs: Any) -> None:
        if unfit := kwargs.keys() & self.refused_keys:
            raise ConfigurationError(f"A regressor has no classes, and so no {min(unfit)}.")
        super().__init__(num_labels=1, **kwargs)
        self._loss: Any = _LOSSES[loss]
        self._error = MeanAbsoluteError()
        self._correlations = {"pearson": PearsonCorrelation(), "spearman": SpearmanCorrelation()}

    @override
    def _judge(self, logits: Tensor, label: Tensor | None) -> Outputs:
        value = logits[:, 0].float()
        if label is None:
            return {"value": value}
        if not label.is_floating_point():
            raise ConfigurationError('A regressor needs a reader whose label_type is "number".')
        self._error(value, label)
        if not self.training:  # They keep every value.
            for metric in self._correlations.values():
                metric(value, label)
        return {"value": value, "loss": self._loss(value, label)}

    @override
    def make_output_human_readable(self, output_dict: Outputs) -> Outputs:
        return {"value": output_dict["value"]}

    @override
    def count_ranked(self) -> int:
        return 0

    @override
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        correlations = {name: metric.get_metric(reset) for name, metric in self._correlations.items()}
        error = self._error.get_metric(reset)
        return error if self.training else error | correlations
