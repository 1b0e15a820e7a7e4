"""Which validation was the best, and whether patience has run out."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from allentrain.common.checks import ConfigurationError, check_positive, suggest

_BETTER_WHEN = {
    "+": re.compile(
        r"((micro|macro|weighted|span|token|per_instance)[-_])?"
        r"(acc|accuracy\d*|f1|fscore|precision|recall|em|exact_match)([-_]measure)?([-_]overall)?"
        r"|[ul]as|[ul]em|bleu|chrf|rouge.*|auc|mrr|recall.*\d+|(pearson|spearman)(_?r|_correlation)?",
        re.IGNORECASE,
    ),
    "-": re.compile(r"loss|perplexity|bits_per_\w+|mae|r?mse|(\w+_)?error_rate|[wc]er|moment_distance", re.IGNORECASE),
}


class TrackedMetric(NamedTuple):
    sign: float
    name: str


class MetricTracker:
    """`metric_name` is `+accuracy` to maximize or `-loss` to minimize; a list of those is summed.

    `patience` is the number of validations in a row that may fail to improve. NaN never improves.
    """

    def __init__(self, metric_name: str | list[str], patience: int | None = None) -> None:
        check_positive(patience=patience)
        names = [metric_name] if isinstance(metric_name, str) else metric_name
        if not names or not all(name.startswith(("+", "-")) for name in names):
            raise ConfigurationError(
                f"validation_metric must start with + to maximize it or - to minimize it, not {metric_name!r}."
            )
        self.tracked_metrics = [TrackedMetric(1.0 if name[0] == "+" else -1.0, name[1:]) for name in names]
        self._patience = patience
        self.clear()

    def clear(self) -> None:
        self._best_score: float | None = None
        self._since_best = 0

    def combined_score(self, metrics: Mapping[str, Any]) -> float:
        """Higher is better, whatever the signs."""
        for _, name in self.tracked_metrics:
            if name not in metrics:
                raise ConfigurationError(
                    f"trainer.validation_metric names {name!r}, which the model does not report.\n"
                    + suggest(name, metrics, "metrics"),
                    path="trainer.validation_metric",
                )
        return sum(sign * _number(name, metrics[name]) for sign, name in self.tracked_metrics)

    def add_metrics(self, metrics: Mapping[str, Any]) -> None:
        score = self.combined_score(metrics)
        if not math.isnan(score) and (self._best_score is None or score > self._best_score):
            self._best_score = score
            self._since_best = 0
        else:
            self._since_best += 1

    def is_best_so_far(self) -> bool:
        return self._best_score is not None and self._since_best == 0

    def equals_best(self, metrics: Mapping[str, Any]) -> bool:
        return self.combined_score(metrics) == self._best_score

    def corrections(self, prefixes: Sequence[str]) -> dict[str, str]:
        """Each known metric whose sign would keep the worst weights, and how it should be written.

        `prefixes` are the names of validation sets and heads.
        """
        corrections = {}
        for sign, name in self.tracked_metrics:
            plain_name = name
            for prefix in prefixes:
                plain_name = plain_name.removeprefix(f"{prefix}_")
            other_sign = "+" if sign < 0 else "-"
            if _BETTER_WHEN[other_sign].fullmatch(plain_name):
                corrections[name] = f"{other_sign}{name}"
        return corrections

    def should_stop_early(self) -> bool:
        return self._patience is not None and self._since_best >= self._patience

    def state_dict(self) -> dict[str, Any]:
        return {"best_score": self._best_score, "since_best": self._since_best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._best_score = state_dict["best_score"]
        self._since_best = state_dict["since_best"]


def _number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise ConfigurationError(
            f"trainer.validation_metric names {name!r}, which is {value!r:.60} and not a number.",
            path="trainer.validation_metric",
        ) from None
