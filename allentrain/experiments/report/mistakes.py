"""Where a classifier or a tagger goes wrong."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from heapq import nlargest
from typing import Any, NamedTuple

import torch

from allentrain.common import JsonDict
from allentrain.common.tag_schemes import OUTSIDE, are_span_tags, split_tag, tags_to_spans
from allentrain.metrics.fbeta import precision_recall_fscore

MAX_MISTAKES = 25
MAX_LABELS = 120

Marked = list[tuple[str, str | None]]
"""A sentence's stretches, each with its label if it has one."""


class Mistake(NamedTuple):
    confidence: float
    text: str
    gold: str | Marked
    predicted: str | Marked


@dataclass
class Analysis:
    """Scores are of labels or of whole spans. The confusions of a tagger are of tokens."""

    size: int = 0
    right: Counter[str] = field(default_factory=Counter)
    predicted: Counter[str] = field(default_factory=Counter)
    gold: Counter[str] = field(default_factory=Counter)
    confusions: Counter[tuple[str, str]] = field(default_factory=Counter)
    mistakes: list[Mistake] = field(default_factory=list)

    def scores(self) -> list[tuple[str, list[float], int]]:
        """Each label with its precision, recall and F1 and its count, the worst first."""
        rows = [
            (
                label,
                precision_recall_fscore(self.right[label], self.predicted[label], self.gold[label]).tolist(),
                self.gold[label],
            )
            for label in sorted(self.gold | self.predicted)
        ]
        return sorted(rows, key=lambda row: row[1][2])

    def matrix(self) -> tuple[list[str], list[tuple[int, int, int, float]]]:
        """The labels, and each cell's row, column, count and share of its row. Of too many, the most confused."""
        totals, errors = Counter[str](), Counter[str]()
        for (gold, predicted), count in self.confusions.items():
            totals[gold] += count
            errors.update(dict.fromkeys([gold, predicted], count * (gold != predicted)))
        labels = sorted((label for label, _ in errors.most_common(MAX_LABELS)), key=str.casefold)
        places = {label: place for place, label in enumerate(labels)}
        return labels, [
            (places[gold], places[predicted], count, count / totals[gold])
            for (gold, predicted), count in self.confusions.items()
            if gold in places and predicted in places
        ]

    def _count(self, gold: Iterable[tuple[str, Any]], predicted: Iterable[tuple[str, Any]]) -> None:
        gold, predicted = set(gold), set(predicted)
        for counts, items in ((self.right, gold & predicted), (self.predicted, predicted), (self.gold, gold)):
            counts.update(label for label, _ in items)

    def add_label(self, text: str, gold: str, prediction: JsonDict) -> None:
        label = prediction["label"]
        self._count([(gold, None)], [(label, None)])
        self.confusions[gold, label] += 1
        if label != gold:
            self.mistakes.append(Mistake(prediction["probabilities"][label], text, gold, label))

    def add_tags(self, gold: list[str], prediction: JsonDict, are_spans: bool) -> None:
        sides = gold, prediction["tags"]
        spans = [tags_to_spans(each) if are_spans else [(tag, (i, i)) for i, tag in enumerate(each)] for each in sides]
        self._count(*spans)
        kinds = [
            [split_tag(tag)[1] or tag[0] if are_spans and tag != OUTSIDE else tag for tag in each] for each in sides
        ]
        self.confusions.update(zip(kinds[0], kinds[1], strict=True))
        if wrong := set(spans[0]) ^ set(spans[1]):
            # How sure the network was of its likeliest tag, at the wrong token where it was the least sure.
            places = [place for place, tags in enumerate(zip(*sides, strict=True)) if tags[0] != tags[1]]
            confidence = float(torch.tensor(prediction["logits"])[places].softmax(1).amax(1).min())
            shown = [each if are_spans else [span for span in each if span in wrong] for each in spans]
            self.mistakes.append(Mistake(confidence, "", *(_marked(prediction["words"], each) for each in shown)))


def analyse(examples: Iterable[JsonDict], tags: Sequence[str]) -> Analysis | None:
    """From the lines that `evaluate` writes. `None` for a model that is neither a classifier nor a tagger."""
    analysis, are_spans = Analysis(), are_span_tags(tags)
    for example in examples:
        gold, analysis.size = example["gold"], analysis.size + 1
        gold = gold.get("tags") if isinstance(gold, dict) else gold
        if isinstance(gold, str | int) and {"label", "probabilities"} <= example.keys():
            texts = example["input"].values() if isinstance(example["input"], dict) else [example["input"]]
            analysis.add_label(
                " | ".join(each if isinstance(each, str) else " | ".join(map(str, each)) for each in texts),
                str(gold),
                example,
            )
        elif isinstance(gold, list) and {"tags", "words", "logits"} <= example.keys():
            analysis.add_tags(gold, example, are_spans)
        else:
            return None
    analysis.mistakes = nlargest(MAX_MISTAKES, analysis.mistakes, key=lambda each: each.confidence)
    return analysis


def _marked(words: list[str], spans: Iterable[tuple[str, tuple[int, int]]]) -> Marked:
    stretches: Marked = []
    done = 0
    for label, (first, last) in spans:
        stretches += [(" ".join(words[done:first]), None), (" ".join(words[first : (done := last + 1)]), label)]
    return [*stretches, (" ".join(words[done:]), None)]
