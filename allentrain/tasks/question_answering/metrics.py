"""The scores of SQuAD (Rajpurkar et al. 2016)."""

import re
import string
from collections import Counter
from collections.abc import Sequence

from allentrain.metrics.average import WeightedMeans
from allentrain.metrics.metric import Metric

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


@Metric.register("squad")
class SquadEmAndF1(WeightedMeans):
    """`em` and `f1` against the nearest gold answer, whatever the case, punctuation and English articles."""

    def __call__(self, answer: str, gold_answers: Sequence[str]) -> None:  # type: ignore[override]
        """With no gold answers, the right answer is empty."""
        predicted = _words(answer)
        golds = [_words(text) for text in gold_answers or [""]]
        super().__call__({"em": float(predicted in golds), "f1": max(_f1(predicted, gold) for gold in golds)})

    def compute(self) -> dict[str, float]:
        self.catch_up()
        return {"em": 0.0, "f1": 0.0} | super().compute()


def _words(text: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def _f1(predicted: list[str], gold: list[str]) -> float:
    if not predicted and not gold:
        return 1.0
    shared = (Counter(predicted) & Counter(gold)).total()
    return 2 * shared / (len(predicted) + len(gold))
