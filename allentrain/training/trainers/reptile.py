"""Learns first weights from which a few steps solve a new task (Nichol et al. 2018)."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from statistics import fmean
from typing import Any

from overrides import override
from torch import Tensor

from allentrain import distributed
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.common.util import lazy_groups_of
from allentrain.data import TensorDict
from allentrain.data.data_loaders.few_shot import TaskLoader
from allentrain.evaluation import Loss, Metrics
from allentrain.nn.util import get_batch_size
from allentrain.training.gradient_descent import GradientDescentTrainer
from allentrain.training.trainer import Trainer
from allentrain.training.updates.updater import BatchGroup
from allentrain.training.validation.validator import with_prefix


@Trainer.register("reptile")
class ReptileTrainer(GradientDescentTrainer):
    """A step is a task. The `inner` optimizer adapts to it, and the `outer` one moves part of the way there.

    Args:
        inner_steps: How many updates the `inner` optimizer makes on each training task.
        adaptation_steps: How many updates adapt the model to a validation task before it is scored. Without it, as
            many as `inner_steps`.
    """

    needs = frozenset(["whole_weights"])
    data_loader: TaskLoader

    def __init__(self, *, inner_steps: int = 5, adaptation_steps: int | None = None, **kwargs: Any) -> None:
        self.inner_steps = inner_steps
        self.adaptation_steps = inner_steps if adaptation_steps is None else adaptation_steps
        check_positive(inner_steps=inner_steps, adaptation_steps=adaptation_steps or None)
        super().__init__(**kwargs)
        if self.optimizations.keys() != {"inner", "outer"}:
            raise ConfigurationError("optimizers must have exactly the two entries inner and outer.")
        if self.optimizations["inner"].schedules.schedulers:
            raise ConfigurationError("The inner optimizer starts afresh for each task. Schedule only optimizers.outer.")
        loaders = [self.data_loader, *self.validator.loaders.values()]
        if not all(isinstance(loader, TaskLoader) for loader in loaders):
            raise ConfigurationError("Reptile needs tasks. Set each data loader's type to episodes or to tasks.")

    @override
    def steps_in_epoch(self, epoch: int) -> int | None:
        return self.data_loader.num_batches(self.progress.data_seed, epoch)

    @override
    def batch_groups(self) -> Iterator[BatchGroup]:
        """All processes work on the same task, and share each inner step's batches."""
        for number in range(self.progress.epoch_steps, self.data_loader.tasks_per_epoch):
            task = self.data_loader.training_task(self.progress.data_seed, self.progress.epoch, number)
            batches = task.support_batches(distributed.rank(), distributed.world_size())
            yield list(islice(batches, self.inner_steps * self.accumulation))

    @override
    def train_step(self, group: BatchGroup) -> None:
        with self.scratch():
            steps = lazy_groups_of(group, self.accumulation)
            loss = fmean(self.optimize(self.compute_loss, batches, using="inner").loss for batches in steps)
            adapted = {name: tensor.clone() for name, tensor in self.model.state_dict().items()}
        if self.optimize(partial(self._pull, adapted, loss), group[:1], using="outer").applied:
            for name, buffer in self.model.named_buffers():  # Such as batch norm's, which no optimizer moves.
                buffer.copy_(adapted.get(name, buffer))

    def _pull(self, adapted: dict[str, Tensor], task_loss: float, batch: TensorDict) -> Loss:
        """The gradient is weights - adapted. The value is the task's loss, which is what is reported and checked."""
        parameters = self.optimizations["outer"].parameters.items()
        pull: Any = sum((parameter - adapted[name]).square().sum() for name, parameter in parameters) / 2
        return Loss(pull - pull.detach() + task_loss, get_batch_size(batch), outputs={"outer_loss": pull.detach()})

    @override
    def validate(self) -> Metrics:
        sets: Any = self.validator.loaders.items()
        metrics: Metrics = {}
        for name, loader in sets:
            metrics |= with_prefix(name, self.score_tasks(loader, name or "validation"))
        return metrics

    def score_tasks(self, loader: TaskLoader, name: str) -> Metrics:
        """The mean over tasks of the scores after adapting. A step here is one batch, on any number of processes."""
        scores = []
        most_tasks = 1 if self.validator.is_trial else None
        for number, task in enumerate(islice(loader.scored_tasks(), most_tasks)):
            with self.scratch():
                for batch in islice(task.support_batches(), self.adaptation_steps):
                    self.optimize(self.compute_loss, [batch] if distributed.is_primary() else [], using="inner")
                scores.append(self.validator.score_one(self.compute_loss, task, f"{name}_task_{number}"))
        numbers = [key for key, value in scores[0].items() if isinstance(value, int | float)]
        return {key: fmean(of_task[key] for of_task in scores if key in of_task) for key in numbers}
