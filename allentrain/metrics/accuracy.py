"""The share of predictions that are right."""

from typing import Any

import torch
from torch import Tensor

from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.metrics.metric import Metric


@Metric.register("categorical_accuracy")
class CategoricalAccuracy(Metric):
    """How often the gold class has the highest score.

    Args:
        top_k: Counts a prediction as right if the gold class is among this many of the highest scores.
        tie_break: Where n classes share the highest score, each earns 1/n. Otherwise the first of them is the
            prediction. It needs a `top_k` of 1.
    """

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
            correct = (_classes_ahead(scores, gold_labels) < self._top_k) & (gold_labels >= 0)
        self.count(correct, mask)

    def count(self, correct: Tensor, mask: Tensor | None = None) -> None:
        """Counts predictions that have already been compared with the gold labels."""
        # The counts stay tensors, so that a GPU is not waited for until they are read.
        self.correct_count = self.correct_count + (correct if mask is None else correct * mask).sum()
        self.total_count = self.total_count + (correct.numel() if mask is None else mask.sum())

    def compute(self) -> float:
        return float(self.correct_count) / float(self.total_count) if self.total_count else 0.0


@Metric.register("boolean_accuracy")
class BooleanAccuracy(CategoricalAccuracy):
    """How often an instance's predictions all equal its gold labels. One that is wholly masked does not count."""

    def __init__(self) -> None:
        super().__init__()

    def __call__(self, predictions: Tensor, gold_labels: Tensor, mask: Tensor | None = None) -> None:
        if predictions.shape != gold_labels.shape:
            raise ValueError(
                f"The predictions are {list(predictions.shape)}, and the labels {list(gold_labels.shape)}."
            )
        real = _real(mask, gold_labels).reshape(len(gold_labels), -1)
        agrees = (predictions == gold_labels).view_as(real) | ~real
        self.count(agrees.all(1), mask=real.any(1))


@Metric.register("sequence_accuracy")
class SequenceAccuracy(BooleanAccuracy):
    """How often one of the (batch, beam, tokens) predictions is the gold sequence."""

    def __call__(self, predictions: Tensor, gold_labels: Tensor, mask: Tensor | None = None) -> None:
        is_padding = ~_real(mask, gold_labels).unsqueeze(1)
        agrees = (predictions == gold_labels.unsqueeze(1)) | is_padding
        self.count(agrees.all(2).any(1))

    def compute(self) -> Any:
        return {"accuracy": super().compute()}


@Metric.register("unigram_recall")
class UnigramRecall(BooleanAccuracy):
    """The mean share of an instance's gold tokens, but for padding and the end, that are anywhere in its beam."""

    def __call__(
        self, predictions: Tensor, gold_labels: Tensor, mask: Tensor | None = None, end_index: int = -1
    ) -> None:
        wanted = _real(mask, gold_labels) & (gold_labels != 0) & (gold_labels != end_index)
        found = (gold_labels.unsqueeze(2) == predictions.flatten(1).unsqueeze(1)).any(2) & wanted
        self.count(found.sum(1).double() / wanted.sum(1).clamp(min=1))

    def compute(self) -> Any:
        return {"unigram_recall": super().compute()}


def _classes_ahead(scores: Tensor, gold_labels: Tensor) -> Tensor:
    """How many come before the gold one. Of equal scores, the lower class comes first, as with argmax."""
    gold = gold_labels.long().unsqueeze(-1)
    gold_scores = scores.gather(-1, gold.clamp(min=0))
    is_lower = torch.arange(scores.size(-1), device=gold.device) < gold
    wins_tie = (scores == gold_scores) & is_lower
    return ((scores > gold_scores) | wins_tie).sum(-1)


def _real(mask: Tensor | None, labels: Tensor) -> Tensor:
    return labels.new_ones(labels.shape, dtype=torch.bool) if mask is None else mask.bool()
