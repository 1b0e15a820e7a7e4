"""Scores of generated sequences. Each is a tensor of ids, a list of tokens, or a text."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from allentrain.common.checks import check_positive
from allentrain.metrics.average import Average, WeightedMeans
from allentrain.metrics.metric import Metric

Sequences = Tensor | Sequence[Sequence[Any]]


def _as_tokens(sequences: Sequences, excluded: Collection[int]) -> list[list[Any]]:
    rows = sequences.tolist() if isinstance(sequences, Tensor) else sequences
    return [
        re.findall(r"\w+", row.lower()) if isinstance(row, str) else [each for each in row if each not in excluded]
        for row in rows
    ]


@Metric.register("bleu")
class BLEU(Metric):
    """Corpus BLEU from 0 to 1, without smoothing, on sacrebleu's counts. Texts get its standard tokenization."""

    counts: Any

    def __init__(
        self, ngram_weights: Sequence[float] = (0.25, 0.25, 0.25, 0.25), exclude_indices: set[int] | None = None
    ) -> None:
        self._ngram_weights = list(ngram_weights)
        self._exclude_indices = exclude_indices or set()
        self.add_state("counts", torch.zeros(2, len(self._ngram_weights) + 1, dtype=torch.long))

    def __call__(self, predictions: Sequences, gold_targets: Sequences) -> None:
        import sacrebleu

        are_texts, sides = isinstance(gold_targets[0], str), [predictions, gold_targets]
        texts: Any = sides if are_texts else [_spelt(_as_tokens(each, self._exclude_indices)) for each in sides]
        scorer = sacrebleu.BLEU(
            tokenize="13a" if are_texts else "none", max_ngram_order=len(self._ngram_weights), force=True
        )
        score = scorer.corpus_score(texts[0], [texts[1]])
        self.counts = self.counts + torch.tensor([[score.ref_len, *score.counts], [score.sys_len, *score.totals]])

    def compute(self) -> dict[str, float]:
        (gold_length, *matches), (length, *totals) = self.counts.tolist()
        orders = [each for each in zip(self._ngram_weights, matches, totals, strict=True) if each[0]]
        if not all(right for _, right, _ in orders):
            return {"BLEU": 0.0}
        precision = sum(weight * math.log(right / total) for weight, right, total in orders)
        return {"BLEU": math.exp(min(0.0, 1 - gold_length / length) + precision)}


def _spelt(sequences: list[list[Any]]) -> list[str]:
    """In hexadecimal, as a token may be or hold white space."""
    return [" ".join(repr(token).encode().hex() for token in tokens) for tokens in sequences]


@Metric.register("rouge")
class ROUGE(WeightedMeans):
    """Means over sequences of ROUGE-1 to -`ngram_size`, and of ROUGE-L. A text's tokens are its lowercased words."""

    def __init__(self, ngram_size: int = 2, exclude_indices: set[int] | None = None) -> None:
        check_positive(ngram_size=ngram_size)
        super().__init__()
        self._ngram_size = ngram_size
        self._exclude_indices = exclude_indices or set()

    def __call__(self, predictions: Sequences, gold_targets: Sequences) -> None:  # type: ignore[override]
        sides = (_as_tokens(each, self._exclude_indices) for each in (predictions, gold_targets))
        for predicted, gold in zip(*sides, strict=True):
            super().__call__(self._scores(predicted, gold))

    def _scores(self, predicted: list[Any], gold: list[Any]) -> dict[str, float]:
        scores: dict[str, float] = {}
        for size in range(1, self._ngram_size + 1):
            ours, theirs = (Counter(zip(*(each[i:] for i in range(size)), strict=False)) for each in (predicted, gold))
            right = (ours & theirs).total()
            totals = {"R": theirs.total(), "P": ours.total(), "F1": fmean([ours.total(), theirs.total()])}
            scores |= {f"ROUGE-{size}_{name}": right / (total or 1) for name, total in totals.items()}
        return scores | {"ROUGE-L": 2 * _common_subsequence(predicted, gold) / (len(predicted) + len(gold) or 1)}

    def compute(self) -> dict[str, float]:
        return self._scores([], []) | super().compute()


def _common_subsequence(first: list[Any], second: list[Any]) -> int:
    """The length of the longest, with a row of the usual table in the bits of one number (Hyyrö 2004)."""
    places: dict[Any, int] = {}
    for place, token in enumerate(first):
        places[token] = places.get(token, 0) | 1 << place
    row = ones = (1 << len(first)) - 1
    for token in second:
        matched = row & places.get(token, 0)
        row = ((row + matched) | (row - matched)) & ones
    return len(first) - row.bit_count()


@Metric.register("perplexity")
class Perplexity(Average):
    """e to the mean of the losses that it is called with. Weight each by its number of tokens."""

    def compute(self) -> float:
        return math.exp(min(super().compute(), 700)) if self.count else 0.0
