"""The scores of a run so far, and its best weights."""

from datetime import timedelta
from typing import Any

from allentrain.evaluation import Metrics, plain_numbers
from allentrain.nn.weights import Weights
from allentrain.training.loop.progress import Progress


class History:
    """Each of `training`, `validation` and `best` is the latest of its kind. `report` is as in `metrics.json`."""

    def __init__(self) -> None:
        self.training: Metrics = {}
        self.training_step = 0
        self.validation: Metrics = {}
        self.best: Metrics = {}
        self.best_epoch: int | None = None
        self.best_step: int | None = None
        self.best_weights: Weights | None = None
        self.report: Metrics = {}

    def record_best(self, progress: Progress, weights: Weights) -> None:
        self.best = self.validation
        self.best_epoch = progress.epoch
        self.best_step = progress.step
        self.best_weights = weights

    def summarize(self, progress: Progress, additions: Metrics | None = None) -> Metrics:
        has_best = self.best_step is not None
        groups = {"training": self.training, "validation": self.validation, "best_validation": self.best}
        self.report = {
            **(additions or {}),
            "epoch": progress.epoch,
            "step": progress.step,
            "best_epoch": self.best_epoch if has_best else progress.epoch,
            "best_step": self.best_step if has_best else progress.step,
            "training_duration": str(timedelta(seconds=progress.seconds)),
            **{f"{group}_{name}": value for group, metrics in groups.items() for name, value in metrics.items()},
        }
        return self.report

    def state_dict(self) -> dict[str, Any]:
        # Callbacks add to the report, and a user's `validate` returns what it likes: NumPy's numbers, often.
        scores = {name: plain_numbers(getattr(self, name)) for name in ("training", "validation", "best", "report")}
        return vars(self) | scores

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)
