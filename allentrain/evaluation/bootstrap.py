"""Confidence intervals for any metric that declares its state."""

from random import Random

import numpy as np
import torch

from allentrain import distributed
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.data import DataLoader
from allentrain.evaluation.loss import Loss
from allentrain.metrics import MetricSet, WeightedMeans
from allentrain.models.model import Model, evaluation_mode
from allentrain.nn.util import move_to_device

MAX_GROUPS = 200


@torch.no_grad()
def bootstrap_intervals(model: Model, loader: DataLoader, resamples: int = 1000) -> dict[str, list[float]]:
    """Each metric's 95% percentile interval. The loader must give one instance at a time.

    The instances are dealt at random into groups, which are then resampled. That estimates the same spread as
    resampling the instances, with far fewer merges.
    """
    check_positive(resamples=resamples)
    if distributed.is_distributed():
        raise ConfigurationError("--bootstrap needs one process.")
    random = Random(0)
    means = WeightedMeans()
    metrics = MetricSet(model, means=means)
    metrics.check_declared()
    with evaluation_mode(model), metrics.preserved():
        states = []
        for _, batch in loader.evaluation_batches():
            metrics.reset()
            loss = Loss.of(model, move_to_device(batch, model._get_prediction_device()))
            means(loss.means(), loss.weight)
            states.append(metrics.local_states())
        random.shuffle(states)
        groups = [metrics.merged(states[start::MAX_GROUPS]) for start in range(min(MAX_GROUPS, len(states)))]
        scores = []
        for _ in range(resamples):
            metrics.load(metrics.merged(random.choices(groups, k=len(groups))))
            scores.append(means.get_metric() | model.get_metrics(reset=True))
    return {
        name: np.percentile([float(score[name]) for score in scores if name in score], [2.5, 97.5]).tolist()
        for name, value in scores[0].items()
        if np.ndim(value) == 0 and not isinstance(value, str | dict)
    }
