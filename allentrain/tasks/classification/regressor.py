"""A number for a text."""

from typing import Any, Literal

from torch import Tensor, nn
from typing_extensions import override

from allentrain.common.checks import ConfigurationError
from allentrain.metrics import MeanAbsoluteError, PearsonCorrelation, SpearmanCorrelation
from allentrain.models.model import Model, Outputs
from allentrain.tasks.classification.basic_classifier import BasicClassifier

_LOSSES = {"mse": nn.functional.mse_loss, "mae": nn.functional.l1_loss, "huber": nn.functional.huber_loss}


@Model.register("regressor")
class Regressor(BasicClassifier):
    """The layers of `basic_classifier`, with one output: the `value`."""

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
        for metric in () if self.training else self._correlations.values():  # They keep every value.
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
        correlations = {name: each.get_metric(reset) for name, each in self._correlations.items()}
        return self._error.get_metric(reset) | ({} if self.training else correlations)
