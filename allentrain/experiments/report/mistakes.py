"""Where a model goes wrong."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from heapq import nlargest

from allentrain.common import JsonDict
from allentrain.data.task import Comparison, Mistake, Task
from allentrain.metrics.fbeta import precision_recall_fscore

MAX_MISTAKES = 25
MAX_LABELS = 120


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

    def add(self, comparison: Comparison) -> None:
        gold, predicted = set(comparison.gold), set(comparison.predicted)
        self.size += 1
        self.right.update(label for label, _ in gold & predicted)
        self.predicted.update(label for label, _ in predicted)
        self.gold.update(label for label, _ in gold)
        self.confusions.update(comparison.confusions)
        if comparison.mistake is not None:
            self.mistakes.append(comparison.mistake)


def analyse(task: Task, examples: Iterable[JsonDict], labels: Sequence[str]) -> Analysis | None:
    """From the lines that `evaluate` writes. `None` if the task cannot compare them."""
    analysis = Analysis()
    for example in examples:
        comparison = task.compare(example, labels)
        if comparison is None:
            return None
        analysis.add(comparison)
    analysis.mistakes = nlargest(MAX_MISTAKES, analysis.mistakes, key=lambda mistake: mistake.confidence)
    return analysis
