"""The validation sets, and what is made of their scores."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from allentrain.common.checks import ConfigurationError
from allentrain.data import DataLoader, TensorDict
from allentrain.evaluation import Loss, Metrics, run_evaluation
from allentrain.training.engines import Engine
from allentrain.training.loop.progress import Progress
from allentrain.training.metric_tracker import MetricTracker
from allentrain.training.updates.updater import Objective
from allentrain.training.validation.timing import ValidationSchedule

logger = logging.getLogger(__name__)

MAIN_SET = ""
TRIAL_BATCHES = 2

BatchHook = Callable[[TensorDict, Loss, int, Callable[[], Metrics]], None]


def with_prefix(name: str, metrics: Metrics) -> Metrics:
    return {f"{name}_{key}" if name else key: value for key, value in metrics.items()}


class Validator:
    """Scores the model on `loaders`. The metrics of any set but the main one start with that set's name."""

    def __init__(
        self,
        engine: Engine,
        progress: Progress,
        loaders: Mapping[str, DataLoader],
        schedule: ValidationSchedule,
        tracker: MetricTracker,
        predictions_folder: Path | None,
        on_batch: BatchHook,
    ) -> None:
        self.loaders = loaders
        self.schedule = schedule
        self.tracker = tracker
        self._engine = engine
        self._progress = progress
        self._predictions_folder = predictions_folder
        self._on_batch = on_batch
        self.is_trial = False
        self.should_abort: Callable[[], bool] = lambda: False

    def score(self, objective: Objective) -> Metrics:
        """The objective's mean loss and the model's metrics on every set."""
        metrics: Metrics = {}
        for name, loader in self.loaders.items():
            predictions_name = "validation" if name == MAIN_SET else f"validation_{name}"
            metrics |= with_prefix(name, self.score_one(objective, loader, predictions_name))
        return metrics

    def score_one(self, objective: Objective, loader: DataLoader, name: str | None = None) -> Metrics:
        """With a `name`, predictions are written under it if they were asked for."""
        file = None
        if self._predictions_folder is not None and name and not self.is_trial:
            file = self._predictions_folder / f"{name}_epoch_{self._progress.epoch}_step_{self._progress.step}.jsonl"
        return self.measure(
            objective, loader, predictions_file=file, on_batch=None if self.is_trial else self._on_batch
        )

    def measure(self, objective: Objective, loader: DataLoader, **options: Any) -> Metrics:
        """The scores alone: no callback is told. `options` are those of `run_evaluation`."""
        with self._engine.gathered():
            return run_evaluation(
                self._engine.model,
                loader,
                partial(self._engine.forward, objective),
                max_batches=TRIAL_BATCHES * loader.num_tasks if self.is_trial else None,
                should_abort=self.should_abort,
                **options,
            )

    def trial(self) -> AbstractContextManager[None]:
        """Inside this, only the first batches of each set are scored, and nobody is told."""
        return self._setting("is_trial", True)

    def abortable(self, should_abort: Callable[[], bool]) -> AbstractContextManager[None]:
        return self._setting("should_abort", should_abort)

    @contextmanager
    def _setting(self, name: str, value: Any) -> Iterator[None]:
        usual = getattr(self, name)
        setattr(self, name, value)
        try:
            yield
        finally:
            setattr(self, name, usual)

    def refuse_wrong_signs(self) -> None:
        if corrections := self._sign_corrections():
            raise ConfigurationError(
                f"trainer.validation_metric has the wrong sign for {', '.join(corrections)}, "
                f"and would keep the worst weights.\nWrite {_quoted(corrections.values())}.",
                path="trainer.validation_metric",
            )

    def warn_of_wrong_signs(self) -> None:
        """For a saved run, which must still resume, and whose best score means nothing under the other sign."""
        if self.loaders and (corrections := self._sign_corrections()):
            logger.warning(
                "This run's trainer.validation_metric has the wrong sign for %s, so its best weights, which its "
                "archive holds, are its worst.\nThe sign cannot change under --recover. With %s, start a new run, or "
                "go on from the archive with `allentrain fine-tune`.",
                ", ".join(corrections),
                _quoted(corrections.values()),
            )

    def _sign_corrections(self) -> dict[str, str]:
        head_names = getattr(self._engine.model, "metric_prefixes", ())
        return self.tracker.corrections([*self.loaders, *head_names])

    def add_metrics(self, metrics: Metrics) -> float:
        self.tracker.add_metrics(metrics)
        return self.tracker.combined_score(metrics)

    def is_best(self, metrics: Metrics, best: Metrics) -> bool:
        """Whether the metrics just added beat the `best` so far. In a tie the loss decides, though patience runs on."""
        if self.tracker.is_best_so_far():
            return True
        return self.tracker.equals_best(metrics) and self._total_loss(metrics) < self._total_loss(best)

    def _total_loss(self, metrics: Metrics) -> float:
        losses = [metrics.get(f"{name}_loss" if name else "loss") for name in self.loaders]
        return sum(float(loss) for loss in losses if loss is not None)

    def should_stop_early(self) -> bool:
        return self.tracker.should_stop_early()

    def state_dict(self) -> dict[str, Any]:
        return self.tracker.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.tracker.load_state_dict(state)


def _quoted(names: Iterable[str]) -> str:
    return " and ".join(f'"{name}"' for name in names)
