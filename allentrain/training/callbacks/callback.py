"""The base class of callbacks, and the list that calls them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from allentrain import distributed
from allentrain.common import Registrable
from allentrain.data import TensorDict
from allentrain.evaluation import Loss, Metrics
from allentrain.training.updater import BatchGroup, Update

Trainer = Any
"""A `GradientDescentTrainer`, whose module imports this one."""


class TrainerCallback(Registrable):
    """Each hook runs on every process. `trainer.request(...)` steers the loop, and `trainer.progress` says where it is.

    What `state_dict` returns is saved in every checkpoint, and is back before `on_start`.
    """

    def __init__(self, serialization_dir: str | None = None) -> None:
        self.serialization_dir = serialization_dir
        self.trainer: Trainer = None

    def on_start(self, trainer: Trainer, is_primary: bool = True, **kwargs: Any) -> None:
        """Once in each process, so again after a resume."""
        self.trainer = trainer

    def on_epoch_start(self, trainer: Trainer) -> None:
        """Once for each epoch: not again when a run resumes in the middle of one."""

    def on_batch_start(self, trainer: Trainer, group: BatchGroup) -> None:
        """Before a step. This is the place to request `skip_batch`."""

    def on_backward_end(self, trainer: Trainer, update: Update) -> None:
        """The gradients are complete and unscaled, and not yet clipped."""

    def on_update(self, trainer: Trainer, update: Update) -> None:
        """After each update, applied or skipped. The gradients are still there."""

    def on_batch_end(self, trainer: Trainer, group: BatchGroup, updates: list[Update]) -> None:
        """After a step. Cheaper than `on_batch`, for which the metrics must be worked out."""

    def on_batch(
        self,
        trainer: Trainer,
        batch_inputs: list[TensorDict],
        batch_outputs: list[dict[str, Any]],
        batch_metrics: dict[str, Any],
        epoch: int,
        batch_number: int,
        is_training: bool,
        is_primary: bool = True,
        batch_grad_norm: float | None = None,
        **kwargs: Any,
    ) -> None:
        """After a step or a validation batch, with this process's running metrics. `batch_number` counts from 1."""

    def on_validation_start(self, trainer: Trainer) -> None:
        pass

    def on_validation_end(self, trainer: Trainer, metrics: Metrics) -> None:
        pass

    def on_epoch(
        self, trainer: Trainer, metrics: dict[str, Any], epoch: int, is_primary: bool = True, **kwargs: Any
    ) -> None:
        """After an epoch, or the part of one with which training ended. What it adds to `metrics` is reported."""

    def on_end(
        self,
        trainer: Trainer,
        metrics: dict[str, Any] | None = None,
        epoch: int | None = None,
        is_primary: bool = True,
        **kwargs: Any,
    ) -> None:
        """Also after a failure or a signal, when `trainer.failure` is the exception."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        pass


TrainerCallback.register("null")(TrainerCallback)


class Callbacks(list[TrainerCallback]):
    @classmethod
    def with_defaults(cls, chosen: Sequence[TrainerCallback], defaults: Sequence[TrainerCallback]) -> "Callbacks":
        """A chosen callback replaces the default of its class. Defaults run first, as they add to the metrics."""
        return cls([*(each for each in defaults if not any(isinstance(own, type(each)) for own in chosen)), *chosen])

    def use(self, hook: str) -> bool:
        """Whether any callback has this hook, and so whether its arguments are worth working out."""
        default = getattr(TrainerCallback, hook)
        return any(getattr(type(callback), hook) is not default for callback in self)

    def call(self, hook: str, *args: Any, **kwargs: Any) -> None:
        for callback in self:
            getattr(callback, hook)(*args, **kwargs)

    def after_step(self, trainer: Trainer, group: BatchGroup, updates: list[Update]) -> None:
        self.call("on_batch_end", trainer, group, updates)
        if self.use("on_batch"):
            outputs = [loss.outputs for update in updates for loss in update.losses]
            norms = [norm for update in updates for norm in update.grad_norms.values()]
            metrics = trainer.running_metrics() | ({"batch_loss": updates[-1].loss} if updates else {})
            self._on_batch(
                trainer, group, outputs, metrics, trainer.progress.epoch_steps, True, norms[-1] if norms else None
            )

    def after_validation_batch(
        self, trainer: Trainer, batch: TensorDict, loss: Loss, number: int, running_metrics: Callable[[], Metrics]
    ) -> None:
        if self.use("on_batch"):
            self._on_batch(trainer, [batch], [loss.outputs], running_metrics(), number, False, None)

    def _on_batch(
        self,
        trainer: Trainer,
        inputs: Any,
        outputs: Any,
        metrics: Metrics,
        number: int,
        is_training: bool,
        norm: float | None,
    ) -> None:
        flags = {"is_training": is_training, "is_primary": distributed.is_primary(), "batch_grad_norm": norm}
        self.call("on_batch", trainer, inputs, outputs, metrics, trainer.progress.epoch, number, **flags)

    def _named(self) -> Iterable[tuple[str, TrainerCallback]]:
        """By class, so that adding or removing one callback does not hand its state to another."""
        seen: Counter[str] = Counter()
        for callback in self:
            name = type(callback).__name__
            seen[name] += 1
            yield f"{name}.{seen[name]}", callback

    def state_dict(self) -> dict[str, Any]:
        return {name: callback.state_dict() for name, callback in self._named()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, callback in self._named():
            if name in state:
                callback.load_state_dict(state[name])
