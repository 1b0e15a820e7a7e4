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
    return [_tokens_of(row, excluded) for row in rows]


def _tokens_of(sequence: Sequence[Any], excluded: Collection[int]) -> list[Any]:
    if isinstance(sequence, str):
        return re.findall(r"\w+", sequence.lower())
    return [token for token in sequence if token not in excluded]


@Metric.register("bleu")
class BLEU(Metric):
    """Corpus BLEU from 0 to 1, without smoothing, on sacrebleu's counts. Texts get its standard tokenization.

    Args:
        ngram_weights: How much the precision of single tokens counts, then that of pairs, and so on up to the longest
            n-gram.
        exclude_indices: Ids to take out of both sequences first, such as padding and the marks of the start and the
            end.
    """

    counts: Any
    """Two rows: the gold length and the matches of each order, and the predicted length and n-grams of each order."""

    def __init__(
        self, ngram_weights: Sequence[float] = (0.25, 0.25, 0.25, 0.25), exclude_indices: set[int] | None = None
    ) -> None:
        self._ngram_weights = list(ngram_weights)
        self._exclude_indices = exclude_indices or set()
        self.add_state("counts", torch.zeros(2, len(self._ngram_weights) + 1, dtype=torch.long))

    def __call__(self, predictions: Sequences, gold_targets: Sequences) -> None:
        import sacrebleu

        are_texts = isinstance(gold_targets[0], str)
        predicted: Any = predictions
        gold: Any = gold_targets
        if not are_texts:
            predicted = _spelt(_as_tokens(predictions, self._exclude_indices))
            gold = _spelt(_as_tokens(gold_targets, self._exclude_indices))
        scorer = sacrebleu.BLEU(
            tokenize="13a" if are_texts else "none", max_ngram_order=len(self._ngram_weights), force=True
        )
        score = scorer.corpus_score(predicted, [gold])
        self.counts = self.counts + torch.tensor([[score.ref_len, *score.counts], [score.sys_len, *score.totals]])

    def compute(self) -> dict[str, float]:
        (gold_length, *matches), (length, *totals) = self.counts.tolist()
        all_orders = zip(self._ngram_weights, matches, totals, strict=True)
        orders = [(weight, right, total) for weight, right, total in all_orders if weight]
        if not all(right for _, right, _ in orders):
            return {"BLEU": 0.0}
        log_precision = sum(weight * math.log(right / total) for weight, right, total in orders)
        log_brevity_penalty = min(0.0, 1 - gold_length / length)
        return {"BLEU": math.exp(log_brevity_penalty + log_precision)}


def _spelt(sequences: list[list[Any]]) -> list[str]:
    """In hexadecimal, as a token may be or hold white space."""
    return [" ".join(repr(token).encode().hex() for token in tokens) for tokens in sequences]


@Metric.register("rouge")
class ROUGE(WeightedMeans):
    """Means over sequences of ROUGE-1, ROUGE-2 and so on, and of ROUGE-L. A text's tokens are its lowercased words.

    Args:
        ngram_size: The longest n-grams that get scores of their own.
        exclude_indices: Ids to take out of both sequences first, such as padding and the marks of the start and the
            end.
    """

    def __init__(self, ngram_size: int = 2, exclude_indices: set[int] | None = None) -> None:
        check_positive(ngram_size=ngram_size)
        super().__init__()
        self._ngram_size = ngram_size
        self._exclude_indices = exclude_indices or set()

    def __call__(self, predictions: Sequences, gold_targets: Sequences) -> None:  # type: ignore[override]
        all_predicted = _as_tokens(predictions, self._exclude_indices)
        all_gold = _as_tokens(gold_targets, self._exclude_indices)
        for predicted, gold in zip(all_predicted, all_gold, strict=True):
            super().__call__(self._scores(predicted, gold))

    def _scores(self, predicted: list[Any], gold: list[Any]) -> dict[str, float]:
        scores: dict[str, float] = {}
        for size in range(1, self._ngram_size + 1):
            ours = _ngrams(predicted, size)
            theirs = _ngrams(gold, size)
            right = (ours & theirs).total()
            totals = {"R": theirs.total(), "P": ours.total(), "F1": fmean([ours.total(), theirs.total()])}
            scores |= {f"ROUGE-{size}_{name}": right / (total or 1) for name, total in totals.items()}
        return scores | {"ROUGE-L": 2 * _common_subsequence(predicted, gold) / (len(predicted) + len(gold) or 1)}

    def compute(self) -> dict[str, float]:
        return self._scores([], []) | super().compute()


def _ngrams(tokens: list[Any], size: int) -> Counter[tuple[Any, ...]]:
    shifted = [tokens[start:] for start in range(size)]
    return Counter(zip(*shifted, strict=False))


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
