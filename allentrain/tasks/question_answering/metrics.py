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
        ours, theirs = _words(answer), [_words(each) for each in gold_answers or [""]]
        super().__call__({"em": float(ours in theirs), "f1": max(_f1(ours, each) for each in theirs)})

    def compute(self) -> dict[str, float]:
        return {"em": 0.0, "f1": 0.0} | super().compute()


def _words(text: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def _f1(ours: list[str], theirs: list[str]) -> float:
    return 2 * (Counter(ours) & Counter(theirs)).total() / (len(ours) + len(theirs)) if ours or theirs else 1.0
