"""`evaluate`, as a component."""

from collections.abc import Iterable
from typing import Any

import torch

from allentrain.common import Registrable
from allentrain.common.file_utils import PathOrUrl
from allentrain.data import TensorDict
from allentrain.evaluation.loop import Metrics, evaluate
from allentrain.models import Model


class Evaluator(Registrable):
    """Scores a model. A prediction is what its `make_output_human_readable` gives; to change one, override that.

    Args:
        cuda_device: The GPU that batches are moved to, where the model must already be. -1 is the CPU.
        postprocessor_fn_name: Only its default is allowed. It is accepted so that AllenNLP's configs load.
    """

    default_implementation = "simple"
    refused_keys = ("batch_serializer",)

    def __init__(
        self,
        batch_serializer: Any = None,
        cuda_device: int | torch.device = -1,
        postprocessor_fn_name: str = "make_output_human_readable",
    ) -> None:
        if batch_serializer is not None or postprocessor_fn_name != "make_output_human_readable":
            raise ValueError("Predictions are shaped only by the model's make_output_human_readable.")
        self.cuda_device = cuda_device

    def __call__(
        self,
        model: Model,
        data_loader: Iterable[TensorDict],
        batch_weight_key: str | None = None,
        metrics_output_file: PathOrUrl | None = None,
        predictions_output_file: PathOrUrl | None = None,
    ) -> Metrics:
        raise NotImplementedError


@Evaluator.register("simple")
class SimpleEvaluator(Evaluator):
    """Runs the model once on every instance, and gives its metrics and its mean loss."""

    def __call__(
        self,
        model: Model,
        data_loader: Iterable[TensorDict],
        batch_weight_key: str | None = None,
        metrics_output_file: PathOrUrl | None = None,
        predictions_output_file: PathOrUrl | None = None,
    ) -> Metrics:
        return evaluate(
            model, data_loader, self.cuda_device, batch_weight_key, metrics_output_file, predictions_output_file
        )
