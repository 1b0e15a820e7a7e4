"""Patience for each of several tasks."""

from collections.abc import Mapping
from typing import Any, override

from allentrain.common.checks import ConfigurationError
from allentrain.training.metric_tracker import MetricTracker

MetricNames = str | list[str]


class TaskTracker(MetricTracker):
    """The best validation is the one with the best sum of all tasks' metrics.

    Patience has run out when no task has improved within its own. A task that improves again has it back in full.
    """

    def __init__(self, metrics: Mapping[str, MetricNames], patience: int | Mapping[str, int] | None = None) -> None:
        by_task = patience if isinstance(patience, Mapping) else dict.fromkeys(metrics, patience)
        if by_task.keys() != metrics.keys():
            raise ConfigurationError(f"patience must be one number, or have one for each of {', '.join(metrics)}.")
        self.tasks = {task: MetricTracker(names, by_task[task]) for task, names in metrics.items()}
        super().__init__([name for names in metrics.values() for name in _as_list(names)])

    @staticmethod
    def for_settings(
        metrics: MetricNames | Mapping[str, MetricNames], patience: int | Mapping[str, int] | None
    ) -> MetricTracker:
        """The plain tracker, unless the metrics are given by task."""
        if isinstance(metrics, Mapping):
            return TaskTracker(metrics, patience)
        if isinstance(patience, Mapping):
            raise ConfigurationError("A patience for each task needs a validation_metric for each task.")
        return MetricTracker(metrics, patience)

    @override
    def clear(self) -> None:
        super().clear()
        for tracker in self.tasks.values():
            tracker.clear()

    @override
    def add_metrics(self, metrics: Mapping[str, Any]) -> None:
        super().add_metrics(metrics)
        for tracker in self.tasks.values():
            tracker.add_metrics(metrics)

    @override
    def should_stop_early(self) -> bool:
        return all(tracker.should_stop_early() for tracker in self.tasks.values())

    @override
    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"tasks": {task: tracker.state_dict() for task, tracker in self.tasks.items()}}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for task, tracker in self.tasks.items():
            tracker.load_state_dict(state_dict["tasks"][task])


def _as_list(names: MetricNames) -> list[str]:
    return [names] if isinstance(names, str) else names
