"""Precision, recall and F-scores of classes."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.metrics.metric import Metric, add, running_total

Average = Literal["micro", "macro", "weighted"] | None


def precision_recall_fscore(right: ArrayLike, predicted: ArrayLike, gold: ArrayLike, beta: float = 1.0) -> NDArray[Any]:
    """The three scores, stacked, from counts. A score with nothing to divide by is 0."""
    right, predicted, gold = (np.asarray(counts, dtype=float) for counts in (right, predicted, gold))
    numerators = np.stack([right, right, (1 + beta**2) * right])
    denominators = np.stack([predicted, gold, beta**2 * gold + predicted])
    return np.divide(numerators, denominators, out=np.zeros_like(numerators), where=denominators > 0)


@Metric.register("fbeta")
class FBetaMeasure(Metric):
    """`precision`, `recall` and `fscore`: a list with each class's, or their average.

    Args:
        beta: How many times as much recall counts as precision in the F-score.
        average: `micro` pools the counts of all classes, `macro` is the mean of their scores, and `weighted` weights
            that by each class's gold count. With null, each class has its own scores.
        labels: The ids of the classes to score, in the order to give them. By default, all.
    """

    counts: Any
    """(3, classes): how often each was rightly predicted, predicted, and gold. It is 0 before the first batch."""

    def __init__(
        self,
        beta: float = 1.0,
        average: Average = None,
        labels: list[int] | None = None,
    ) -> None:
        check_positive(beta=beta)
        if average not in (None, "micro", "macro", "weighted") or labels == []:
            raise ConfigurationError("average must be micro, macro, weighted or null, and labels must not be empty.")
        self._beta = beta
        self._average = average
        self._labels = labels
        self.add_state("counts", 0)

    def __call__(self, predictions: Tensor, gold_labels: Tensor, mask: Tensor | None = None) -> None:
        """`predictions` is (..., classes); `gold_labels` and `mask` are (...)."""
        real = torch.ones_like(gold_labels, dtype=torch.bool) if mask is None else mask.bool()
        predicted = predictions.detach().argmax(-1)
        gold = gold_labels.long() * real  # Padding may have any label.
        labels = torch.stack([gold, predicted, gold]).reshape(3, -1)
        marks = torch.stack([real & (gold == predicted), real, real]).reshape(3, -1)
        counts = labels.new_zeros(3, predictions.size(-1)).scatter_add_(1, labels, marks.long())
        self.counts = running_total(self.counts, counts)

    def compute(self) -> dict[str, Any]:
        return self._scores(self._average)

    def _counts_by_class(self) -> NDArray[Any]:
        if isinstance(self.counts, Tensor):
            return self.counts.cpu().numpy()[:, self._labels or slice(None)]
        return np.zeros((3, len(self._labels or [0])))

    def _scores(self, average: Average) -> dict[str, Any]:
        counts = self._counts_by_class()
        right, predicted, gold = counts.sum(1) if average == "micro" else counts
        scores = precision_recall_fscore(right, predicted, gold, self._beta)
        if average in ("macro", "weighted"):
            weights = gold if average == "weighted" and gold.any() else None
            scores = np.average(scores, axis=1, weights=weights)
        return dict(zip(("precision", "recall", "fscore"), scores.tolist(), strict=True))


@Metric.register("fbeta_multi_label")
class FBetaMultiLabelMeasure(FBetaMeasure):
    """`precision`, `recall` and `fscore`, where an instance may have any number of classes.

    Args:
        threshold: A class is predicted where its score reaches this.
    """

    unseen: dict[int, int]

    def __init__(
        self, beta: float = 1.0, average: Average = None, labels: list[int] | None = None, threshold: float = 0.5
    ) -> None:
        super().__init__(beta, average, labels)
        self._threshold = threshold
        self.add_state("unseen", {})

    def count_unseen(self, gold_ids: Iterable[int]) -> None:
        """Counts gold labels that have no score, each as a class that is never predicted."""
        self.unseen = add(self.unseen, dict(Counter(gold_ids)))

    def _counts_by_class(self) -> NDArray[Any]:
        missed = np.zeros((3, len(self.unseen)))
        missed[2] = sorted(self.unseen.values())
        return np.concatenate([super()._counts_by_class(), missed], axis=1)

    def __call__(self, predictions: Tensor, gold_labels: Tensor, mask: Tensor | None = None) -> None:
        """`predictions` and `gold_labels` are (..., classes), and `mask` is that or (...)."""
        predicted = predictions.detach() >= self._threshold
        gold = gold_labels.bool()
        marks = torch.stack([predicted & gold, predicted, gold])
        if mask is not None:
            marks &= mask.bool() if mask.dim() == gold.dim() else mask.bool().unsqueeze(-1)
        self.counts = running_total(self.counts, marks.reshape(3, -1, gold.size(-1)).sum(1))


@Metric.register("f1_multi_label")
class F1MultiLabelMeasure(FBetaMultiLabelMeasure):
    """`fbeta_multi_label` with precision and recall counting the same."""

    def __init__(self, average: Average = None, labels: list[int] | None = None, threshold: float = 0.5) -> None:
        super().__init__(1.0, average, labels, threshold)


@Metric.register("fbeta_verbose")
class FBetaVerboseMeasure(FBetaMeasure):
    """Each class's scores and all three averages, under names such as `LABEL-recall` and `macro-fscore`.

    Args:
        index_to_label: The name to give each class, by its id. By default, the id itself.
    """

    def __init__(
        self, beta: float = 1.0, labels: list[int] | None = None, index_to_label: dict[int, str] | None = None
    ) -> None:
        super().__init__(beta, None, labels)
        self._index_to_label = index_to_label or {}

    def compute(self) -> dict[str, Any]:
        results = {}
        for name, scores in self._scores(None).items():
            for label, score in zip(self._labels or range(len(scores)), scores, strict=True):
                results[f"{self._index_to_label.get(label, label)}-{name}"] = score
        averages: tuple[Average, ...] = ("macro", "weighted", "micro")
        for average in averages:
            for name, score in self._scores(average).items():
                results[f"{average}-{name}"] = score
        return results


@Metric.register("f1")
class F1Measure(FBetaMeasure):
    """`precision`, `recall` and `f1` of one class.

    Args:
        positive_label: The id of that class.
    """

    def __init__(self, positive_label: int) -> None:
        super().__init__(average="micro", labels=[positive_label])

    def compute(self) -> dict[str, Any]:
        scores = super().compute()
        return {"precision": scores["precision"], "recall": scores["recall"], "f1": scores["fscore"]}
