"""Decides what is logged and when, for every kind of log."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, override

import torch

from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.data import TensorDict
from allentrain.evaluation import Loss, Metrics
from allentrain.metrics import MetricSet, WeightedMeans
from allentrain.training.callbacks.callback import Trainer, TrainerCallback
from allentrain.training.callbacks.entries import Entries, Entry, Kind, numbers_among, to_entry
from allentrain.training.callbacks.resources import Usage
from allentrain.training.callbacks.statistics import copies_of, histograms_of, moments_of, update_ratios
from allentrain.training.updates.updater import DEFAULT_OPTIMIZER, BatchGroup, Update

_POSITION_KEYS = ("epoch", "step", "best_epoch", "best_step")


class _StatisticsDue(NamedTuple):
    """Which figures about parameters and gradients a step is to log."""

    moments: bool
    distributions: bool


class _UpdateStatistics(NamedTuple):
    """Held until the step ends, as only then is it known whether the update was undone."""

    update: Update
    entries: dict[str, Entry]


class LogWriterCallback(TrainerCallback):
    """The base class of logs. It decides what is recorded, and when.

    A subclass gives `write`, and perhaps `open` and `close`. Those three run on the primary process alone.

    Args:
        summary_interval: Every so many steps, logs a summary: the means of the loss and the model's other numbers since
            the last one, the gradient's norm, and the instances per second.
        distribution_interval: Every so many steps, logs the norm of each parameter's change over that of its weights
            and, in a log that shows pictures, histograms of the parameters and gradients.
        batch_size_interval: Every so many steps, logs how many instances that step had on all processes together, and
            the mean of all steps so far.
        should_log_parameter_statistics: Adds to each summary the mean and standard deviation of every parameter and of
            its gradient.
        should_log_learning_rate: Adds to each summary the learning rate of every parameter group.
        should_log_running_metrics: Adds to each summary the model's metrics over the epoch so far.
    """

    only_reports = True
    shows_pictures: ClassVar[bool] = True
    """If not, no histogram is worked out for it, and the model draws no figures."""

    def __init__(
        self,
        serialization_dir: str | None = None,
        summary_interval: int = 100,
        distribution_interval: int | None = None,
        batch_size_interval: int | None = None,
        should_log_parameter_statistics: bool = False,
        should_log_learning_rate: bool = False,
        should_log_running_metrics: bool = True,
    ) -> None:
        super().__init__(serialization_dir)
        check_positive(
            summary_interval=summary_interval,
            distribution_interval=distribution_interval,
            batch_size_interval=batch_size_interval,
        )
        self.summary_interval = summary_interval
        self.distribution_interval = distribution_interval
        self.batch_size_interval = batch_size_interval
        self.should_log_parameter_statistics = should_log_parameter_statistics
        self.should_log_learning_rate = should_log_learning_rate
        self.should_log_running_metrics = should_log_running_metrics
        self._recent_means = WeightedMeans()
        self._recent = MetricSet(torch.nn.Module(), means=self._recent_means)
        self._update_statistics: list[_UpdateStatistics] = []
        self._weights_before: Mapping[str, torch.Tensor] = {}
        self._make_figures: Callable[..., Mapping[str, Any]] | None = None
        self._is_open = False
        self._instances_before_step = 0
        self._usage_at_summary = Usage()

    def open(self, run_directory: Path) -> None:
        """Called after `load_state_dict`, if there is a checkpoint."""

    def write(self, kind: Kind, entries: Entries) -> None:
        """Records the entries at `self.trainer.progress.step`."""
        raise NotImplementedError

    def close(self) -> None:
        """Also called after a failure."""

    def log(self, kind: Kind, entries: Entries) -> None:
        if self._is_open and entries:
            self.write(kind, entries)

    @override
    def on_start(self, trainer: Trainer, is_primary: bool = True, **kwargs: Any) -> None:
        super().on_start(trainer)
        folder = self.serialization_dir or trainer.serialization_dir
        if folder is None:
            raise ConfigurationError(f"{type(self).__name__} writes files, so it needs a serialization_dir.")
        if is_primary:
            self.open(Path(folder))
        self._is_open = is_primary
        self._update_statistics = []
        self._instances_before_step = trainer.progress.instances
        self._usage_at_summary = Usage.of(trainer)

    @override
    def on_backward_end(self, trainer: Trainer, update: Update) -> None:
        due = self._statistics_due(trainer.progress.step + 1)
        if not any(due):
            return
        parameters = _updated_parameters(trainer, update)
        gradients = {name: parameter.grad for name, parameter in parameters.items() if parameter.grad is not None}
        self._update_statistics.append(_UpdateStatistics(update, self._describe("gradient", gradients, due)))
        if due.distributions:
            self._weights_before = copies_of(parameters)

    @override
    def on_update(self, trainer: Trainer, update: Update) -> None:
        if update.applied and _is_due(trainer.progress.step + 1, self.distribution_interval):
            ratios = update_ratios(self._weights_before, _updated_parameters(trainer, update))
            self._update_statistics.append(_UpdateStatistics(update, ratios))
        self._weights_before = {}

    @override
    def on_batch_end(self, trainer: Trainer, group: BatchGroup, updates: list[Update]) -> None:
        progress = trainer.progress
        for update in updates:
            update.report_to(self._recent_means)
        entries = self._summarize(trainer, updates) if _is_due(progress.step, self.summary_interval) else {}
        if _is_due(progress.step, self.batch_size_interval):
            entries["batch_size"] = progress.instances - self._instances_before_step
            entries["mean_batch_size"] = progress.instances / progress.step
        due = self._statistics_due(progress.step)
        if any(due):
            entries |= self._describe("parameter", dict(trainer.model.named_parameters()), due)
            for statistics in self._update_statistics:
                if not statistics.update.is_scratch:
                    entries |= statistics.entries
        self._instances_before_step = progress.instances
        self._update_statistics = []
        self.log("step", entries)

    def _summarize(self, trainer: Trainer, updates: list[Update]) -> dict[str, Entry]:
        self._recent.merge_over_ranks()
        entries: dict[str, Entry] = {f"recent/{name}": mean for name, mean in self._recent_means.compute().items()}
        self._recent.reset()
        if self.should_log_running_metrics:
            with trainer.metrics.preserved():
                trainer.metrics.merge_over_ranks()
                running = numbers_among(trainer.running_metrics())
            entries |= {f"running/{name}": value for name, value in running.items()}
        for update in updates:
            if not update.is_scratch:
                entries |= self._norms_and_rates(update)
        usage = Usage.of(trainer)
        entries["recent/instances_per_second"] = (usage - self._usage_at_summary).instances_per_second
        self._usage_at_summary = usage
        return entries

    def _norms_and_rates(self, update: Update) -> dict[str, Entry]:
        """The names tell the optimizer, unless it is the default one, and the group, if there are several."""
        entries: dict[str, Entry] = {}
        for optimizer, norm in update.grad_norms.items():
            suffix = "" if optimizer == DEFAULT_OPTIMIZER else f"/{optimizer}"
            entries[f"gradient_norm{suffix}"] = norm
            if not self.should_log_learning_rate:
                continue
            rates = update.learning_rates[optimizer]
            for index, rate in enumerate(rates):
                group = f"/{index}" if len(rates) > 1 else ""
                entries[f"learning_rate{suffix}{group}"] = float(rate)
        return entries

    def _statistics_due(self, step: int) -> _StatisticsDue:
        moments = self.should_log_parameter_statistics and _is_due(step, self.summary_interval)
        return _StatisticsDue(moments, distributions=_is_due(step, self.distribution_interval))

    def _describe(self, noun: str, tensors: Mapping[str, torch.Tensor], due: _StatisticsDue) -> dict[str, Entry]:
        entries = moments_of(noun, tensors) if due.moments else {}
        if due.distributions and self.shows_pictures:
            choose = getattr(self.trainer.model, "get_parameters_for_histogram_logging", None)
            chosen = set(tensors if choose is None else choose())
            entries |= histograms_of(noun, {name: tensor for name, tensor in tensors.items() if name in chosen})
        return entries

    @override
    def on_validation_start(self, trainer: Trainer) -> None:
        if self._is_open and self.shows_pictures:
            self._make_figures = getattr(trainer.model, "make_figures", None)

    @override
    def on_validation_batch_end(self, trainer: Trainer, batch: TensorDict, loss: Loss) -> None:
        make_figures = self._make_figures
        self._make_figures = None  # Only the first batch is drawn.
        if make_figures is not None:
            figures = make_figures(batch, loss.outputs)
            self.log("validation", {name: to_entry(name, figure) for name, figure in figures.items()})

    @override
    def on_validation_end(self, trainer: Trainer, metrics: Metrics) -> None:
        self.log("validation", numbers_among(metrics))

    @override
    def on_epoch(
        self, trainer: Trainer, metrics: dict[str, Any], epoch: int, is_primary: bool = True, **kwargs: Any
    ) -> None:
        """Training scores lose their prefix, so that each shares a chart with its validation score."""
        elsewhere = {
            *_POSITION_KEYS,
            *(f"validation_{name}" for name in trainer.history.validation),
            *(f"best_validation_{name}" for name in trainer.history.best),
        }
        numbers = numbers_among(metrics)
        self.log("epoch", {name.removeprefix("training_"): numbers[name] for name in numbers if name not in elsewhere})

    @override
    def on_end(
        self,
        trainer: Trainer,
        metrics: dict[str, Any] | None = None,
        epoch: int | None = None,
        is_primary: bool = True,
        **kwargs: Any,
    ) -> None:
        if self._is_open:
            self._is_open = False
            self.close()

    @override
    def state_dict(self) -> dict[str, Any]:
        return {"recent": self._recent.state_dict()}

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._recent.load_state_dict(state_dict["recent"])


def _is_due(step: int, interval: int | None) -> bool:
    return interval is not None and step % interval == 0


def _updated_parameters(trainer: Trainer, update: Update) -> dict[str, torch.nn.Parameter]:
    parameters: dict[str, torch.nn.Parameter] = {}
    for optimizer in update.optimizers:
        parameters |= trainer.optimizations[optimizer].parameters
    return {name: parameter for name, parameter in parameters.items() if parameter.requires_grad}
