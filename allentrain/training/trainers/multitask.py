"""Trains several tasks together."""

from collections.abc import Iterator, Mapping
from typing import Any

from overrides import override

from allentrain import distributed
from allentrain.common.checks import ConfigurationError
from allentrain.data import TensorDict
from allentrain.data.multitask import MultiTaskDataLoader
from allentrain.data.multitask.batches import TASK_KEY
from allentrain.evaluation import Loss
from allentrain.training.gradient_descent import GradientDescentTrainer
from allentrain.training.metric_tracker import MetricTracker
from allentrain.training.trainer import Trainer
from allentrain.training.updates.updater import OPTIMIZER_KEY, BatchGroup
from allentrain.training.validation.task_tracker import MetricNames, TaskTracker


@Trainer.register("multitask")
class MultiTaskTrainer(GradientDescentTrainer):
    """A step is one of the scheduler's batches, however many processes and accumulated batches share it.

    If `optimizers` are named after the tasks, each steps on its own task alone.

    Args:
        validation_metric: The score that chooses the best weights, such as `+accuracy` or `-loss`. A list is summed,
            and so is a mapping from each task to its own.
        patience: Stop after this many validations without a better score. With a `validation_metric` for each task,
            the run stops when every task has run out, and this too may be a mapping from each task to its own.
    """

    def __init__(
        self,
        *,
        validation_metric: str | list[str] | Mapping[str, str | list[str]] = "-loss",
        patience: int | Mapping[str, int] | None = None,
        **kwargs: Any,
    ) -> None:
        # The base class only hands these two to `_build_tracker`.
        kwargs |= {"validation_metric": validation_metric, "patience": patience}
        super().__init__(**kwargs)
        self._open_epochs_step_size = self._step_size(0)
        self.track("multitask", self)
        if isinstance(self.data_loader, MultiTaskDataLoader):
            self.engine.require(["idle_parameters"], "Training on one task at a time")
            self._check_optimizers(self.data_loader)

    @override
    def _build_tracker(
        self, validation_metric: MetricNames | Mapping[str, MetricNames], patience: int | Mapping[str, int] | None
    ) -> MetricTracker:
        return TaskTracker.for_settings(validation_metric, patience)

    def _check_optimizers(self, loader: MultiTaskDataLoader) -> None:
        if self.optimizations.keys().isdisjoint(loader.counts):
            return
        if self.optimizations.keys() != loader.counts.keys():
            raise ConfigurationError(f"Name an optimizer after each task ({', '.join(loader.counts)}), or none.")
        if not loader.scheduler.is_homogeneous:
            raise ConfigurationError("An optimizer for each task needs a scheduler that mixes no tasks in a batch.")

    @override
    def batch_groups(self) -> Iterator[BatchGroup]:
        loader = self.data_loader
        progress = self.progress
        if not isinstance(loader, MultiTaskDataLoader):
            return super().batch_groups()
        self._open_epochs_step_size = self._step_size(progress.epoch)
        steps = loader.plan(progress.data_seed, progress.epoch, self._open_epochs_step_size)[progress.epoch_steps :]
        return (list(map(loader.collate, step[distributed.rank() :: distributed.world_size()])) for step in steps)

    @override
    def compute_loss(self, batch: TensorDict) -> Loss:
        loss = super().compute_loss(batch)
        if TASK_KEY in batch and batch[TASK_KEY][0] in self.optimizations:
            loss.outputs[OPTIMIZER_KEY] = batch[TASK_KEY][0]
        return loss

    @override
    def steps_in_epoch(self, epoch: int) -> int | None:
        tasks = self._task_of_each_step(epoch)
        return len(tasks) if tasks else super().steps_in_epoch(epoch)

    @override
    def updates_per_step(self, optimizer: str) -> float:
        tasks = self._task_of_each_step(0)
        return tasks.count(optimizer) / len(tasks) if optimizer in tasks else 1

    def _task_of_each_step(self, epoch: int) -> list[str]:
        if not isinstance(self.data_loader, MultiTaskDataLoader):
            return []
        steps = self.data_loader.schedule(self.progress.data_seed, epoch, self._step_size(epoch))
        return [tasks[0] for tasks in steps]

    def _step_size(self, epoch: int) -> int:
        """The batches in a step. An epoch keeps its number if it is resumed on other processes, so as to lose none."""
        is_open = epoch == self.progress.epoch and self.progress.epoch_steps > 0
        return self._open_epochs_step_size if is_open else self.accumulation * distributed.world_size()

    def state_dict(self) -> dict[str, Any]:
        return {"batches_per_step": self._open_epochs_step_size}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._open_epochs_step_size = state["batches_per_step"]
