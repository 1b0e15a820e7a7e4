"""How well predicted numbers agree with the gold ones."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from allentrain.metrics.metric import Metric
from allentrain.nn.host import to_device


class _OfPairs(Metric):
    """Counts on the CPU, in fp64."""

    def __call__(self, predictions: Tensor, gold_labels: Tensor, mask: Tensor | None = None) -> None:
        sides = [predictions, gold_labels] if mask is None else [predictions, gold_labels, mask.expand_as(gold_labels)]
        device = predictions.device
        rows = torch.stack([to_device(side.detach(), device).double() for side in sides])
        self.defer(self._count_unmasked, rows.reshape(len(sides), -1))

    def _count_unmasked(self, rows: Tensor) -> None:
        self._count(rows.clone() if len(rows) == 2 else rows[:2, rows[2].bool()])  # Not to keep pinned memory.

    def _count(self, pairs: Tensor) -> None:
        """`pairs` is (2, values): the predicted ones, and the gold."""
        raise NotImplementedError


@Metric.register("mean_absolute_error")
class MeanAbsoluteError(_OfPairs):
    """How far a predicted number is from the gold one, on average."""

    total: float
    count: int

    def __init__(self) -> None:
        self.add_state("total", 0.0)
        self.add_state("count", 0)

    def _count(self, pairs: Tensor) -> None:
        predicted, gold = pairs
        self.total += float((predicted - gold).abs().sum())
        self.count += len(gold)

    def compute(self) -> dict[str, float]:
        self.catch_up()
        return {"mae": self.total / self.count if self.count else 0.0}


@Metric.register("pearson_correlation")
class PearsonCorrelation(_OfPairs):
    """How nearly predicted and gold numbers lie on a line, from -1 to 1. It is 0 where either side is constant."""

    batches: list[Tensor]

    def __init__(self) -> None:
        self.add_state("batches", [])

    def _count(self, pairs: Tensor) -> None:
        self.batches.append(pairs)

    def _values(self) -> Any:
        self.catch_up()
        return torch.cat([torch.zeros(2, 0), *self.batches], 1).numpy()

    def compute(self) -> float:
        values = self._values()
        return float(np.corrcoef(values)[0, 1]) if values.size and np.ptp(values, axis=1).all() else 0.0


@Metric.register("spearman_correlation")
class SpearmanCorrelation(PearsonCorrelation):
    """Pearson's correlation of the ranks. Equal values share the mean of their ranks."""

    def _values(self) -> Any:
        return np.stack(list(map(_ranks, super()._values())))


@Metric.register("covariance")
class Covariance(PearsonCorrelation):
    """The sample covariance of the predicted and the gold numbers, which is 0 for fewer than two."""

    def compute(self) -> float:
        values = self._values()
        return float(np.cov(values)[0, 1]) if values.shape[1] > 1 else 0.0


@Metric.register("auc")
class Auc(PearsonCorrelation):
    """The area under the ROC curve: how often a positive scores above a negative. 0.5 until there is one of each.

    Args:
        positive_label: The gold label of the class that should score high.
    """

    def __init__(self, positive_label: int = 1) -> None:
        super().__init__()
        self._positive_label = positive_label

    def compute(self) -> float:
        scores, labels = self._values()
        ranks = _ranks(scores)[labels == self._positive_label]
        pairs = len(ranks) * (len(labels) - len(ranks))
        return float(ranks.sum() - len(ranks) ** 2 / 2) / pairs if pairs else 0.5


def _ranks(values: Any) -> Any:
    """Counted from 0.5. Equal values share the mean of their ranks."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[places]
