"""Scores a model on every instance of a loader, exactly once, on any number of processes."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import torch

from allentrain import distributed
from allentrain.common.file_utils import PathOrUrl
from allentrain.common.util import dump_metrics, sanitize
from allentrain.data import DataLoader, TensorDict
from allentrain.data.data_loaders import IterableLoader
from allentrain.evaluation.loss import Loss
from allentrain.evaluation.prediction_file import PredictionFile
from allentrain.metrics import MetricSet, WeightedMeans
from allentrain.models.model import Model, evaluation_mode, scoring_precision
from allentrain.models.shown import showing
from allentrain.nn.util import int_to_device, move_to_device

Metrics = dict[str, Any]


class EvaluationAborted(Exception):
    """Raised on every process when `should_abort` was true on any."""


def evaluate(
    model: Model,
    data_loader: DataLoader | Iterable[TensorDict],
    cuda_device: int | torch.device | None = None,
    batch_weight_key: str | None = None,
    output_file: PathOrUrl | None = None,
    predictions_output_file: PathOrUrl | None = None,
    *,
    top_k: int | None = None,
    raw_outputs: bool = False,
) -> Metrics:
    """The model's metrics and mean loss. The predictions file has a line for each instance, in the data's order.

    `top_k` and `raw_outputs` say how much each line shows, as they do for a `Predictor`.
    """
    device = model._get_prediction_device() if cuda_device is None else int_to_device(cuda_device)

    def compute_loss(batch: TensorDict) -> Loss:
        with scoring_precision(model):
            return Loss.of(model, move_to_device(batch, device), batch_weight_key)

    metrics = run_evaluation(
        model,
        IterableLoader.wrap(data_loader),
        compute_loss,
        predictions_file=predictions_output_file,
        top_k=top_k,
        raw_outputs=raw_outputs,
    )
    if output_file is not None and distributed.is_primary():
        dump_metrics(output_file, metrics)
    return metrics


@torch.no_grad()
def run_evaluation(
    model: Model,
    loader: DataLoader,
    compute_loss: Callable[[TensorDict], Loss],
    *,
    max_batches: int | None = None,
    predictions_file: PathOrUrl | None = None,
    top_k: int | None = None,
    raw_outputs: bool = False,
    on_batch: Callable[[TensorDict, Loss, int, Callable[[], Metrics]], None] | None = None,
    should_abort: Callable[[], bool] = lambda: False,
) -> Metrics:
    """Leaves the model's modes and its running metrics as it found them.

    `on_batch` is given each batch, its loss, its number from 1, and a function for this process's metrics so far.
    """
    means = WeightedMeans()
    metrics = MetricSet(model, means=means)
    if loader.is_sharded:  # It holds only this process's data.
        shard = distributed.rank()
        own_batches = partial(loader.evaluation_batches, 0, 1)
    else:
        shard = 0
        own_batches = partial(loader.evaluation_batches, distributed.rank(), distributed.world_size())
    with evaluation_mode(model), metrics.preserved(), ExitStack() as stack:
        if predictions_file is not None:
            predictions = PredictionFile(stack.enter_context(TemporaryFile()))
            stack.enter_context(showing(model.shown_when_asked(top_k, raw_outputs)))
        metrics.reset()
        batches = _in_step(islice(own_batches(), max_batches), should_abort)
        for number, (rows, batch) in enumerate(batches, 1):
            loss = compute_loss(batch)
            means(loss.means(), loss.weight)
            if on_batch is not None:
                on_batch(batch, loss, number, lambda: means.get_metric() | model.get_metrics(reset=False))
            if predictions_file is not None:
                for row, prediction in zip(rows, model.split_outputs(loss.outputs, len(rows)), strict=True):
                    predictions.add(shard, int(row), json.dumps(sanitize(prediction)).encode() + b"\n")
        metrics.merge_over_ranks()
        result = means.get_metric() | model.get_metrics(reset=True)
        if predictions_file is not None:
            predictions.write(Path(predictions_file))
    return plain_numbers(result)


def plain_numbers(metrics: Metrics) -> Metrics:
    """With Python's numbers and lists in place of NumPy's and torch's."""
    return {name: value.tolist() if hasattr(value, "tolist") else value for name, value in metrics.items()}


def _in_step[T](items: Iterable[T], should_abort: Callable[[], bool]) -> Iterator[T]:
    """Yields this process's items. Before each, all processes agree on whether to go on."""
    for item in chain(items, repeat(None)):
        busy, aborting = distributed.all_sum([item is not None, should_abort()])
        if aborting:
            raise EvaluationAborted
        if not busy:
            return
        if item is not None:
            yield item
