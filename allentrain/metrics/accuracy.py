"""The share of predictions that are right."""

from typing import Any

from torch import Tensor

from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.metrics.metric import Metric


@Metric.register("categorical_accuracy")
class CategoricalAccuracy(Metric):
    """How often the gold class is among the `top_k` scores. With `tie_break`, n tied classes each earn 1/n."""

    correct_count: Any
    total_count: Any

    def __init__(self, top_k: int = 1, tie_break: bool = False) -> None:
        check_positive(top_k=top_k)
        if top_k > 1 and tie_break:
            raise ConfigurationError("tie_break needs a top_k of 1.")
        self._top_k = top_k
        self._tie_break = tie_break
        self.add_state("correct_count", 0)
        self.add_state("total_count", 0)

    def __call__(self, predictions: Tensor, gold_labels: Tensor, mask: Tensor | None = None) -> None:
        """`predictions` is (..., classes); `gold_labels` and `mask` are (...)."""
        if gold_labels.shape != predictions.shape[:-1]:
            raise ValueError(f"Scores of shape {list(predictions.shape)} need labels without the last dimension.")
        scores = predictions.detach()
        if self._tie_break:
            best = scores == scores.amax(-1, keepdim=True)
            correct = best.gather(-1, gold_labels.long().unsqueeze(-1)).squeeze(-1).double() / best.sum(-1)
        elif self._top_k == 1:
            correct = scores.argmax(-1) == gold_labels
        else:
            correct = (scores.topk(min(self._top_k, scores.size(-1))).indices == gold_labels.unsqueeze(-1)).any(-1)
        self.count(correct, mask)

    def count(self, correct: Tensor, mask: Tensor | None = None) -> None:
        """Counts predictions that have already been compared with the gold labels."""
        # The counts stay tensors, so that a GPU is not waited for until they are read.
        self.correct_count = self.correct_count + (correct if mask is None else correct * mask).sum()
        self.total_count = self.total_count + (correct.numel() if mask is None else mask.sum())

    def compute(self) -> float:
        return float(self.correct_count) / float(self.total_count) if self.total_count else 0.0
