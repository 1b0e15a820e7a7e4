"""The base class of callbacks."""

from typing import TYPE_CHECKING, Any

from allentrain.common import Registrable
from allentrain.data import TensorDict
from allentrain.evaluation import Loss, Metrics
from allentrain.training.updates.updater import BatchGroup, Update

if TYPE_CHECKING:
    from allentrain.training.gradient_descent import GradientDescentTrainer as Trainer
else:
    Trainer = Any  # That class is built on this one.

__all__ = ["Trainer", "TrainerCallback"]


class TrainerCallback(Registrable):
    """Code that runs at set points of training. As `null`, it does nothing.

    Each hook runs on every process. `trainer.request(...)` steers the loop, and `trainer.progress` says where it is.
    What `state_dict` returns is saved in every checkpoint, and is back before `on_start`.
    """

    trainer: Trainer
    """Set by `on_start`."""

    only_reports = False
    """If so, `check` and `find-lr` leave it out."""

    def __init__(self, serialization_dir: str | None = None) -> None:
        self.serialization_dir = serialization_dir

    def on_prepare(self, trainer: Trainer) -> None:
        """Before a checkpoint is loaded or the model is first run. A mistake found here leaves no run behind."""

    def on_start(self, trainer: Trainer, is_primary: bool = True, **kwargs: Any) -> None:
        """Once in each process, so again after a resume."""
        self.trainer = trainer

    def on_epoch_start(self, trainer: Trainer) -> None:
        """Once for each epoch: not again when a run resumes in the middle of one."""

    def on_batch_start(self, trainer: Trainer, group: BatchGroup) -> None:
        """Before a step. This is the place to request `skip_batch`."""

    def on_backward(
        self, trainer: Trainer, batch_outputs: dict[str, Any], backward_called: bool, **kwargs: Any
    ) -> bool:
        """May make a batch's backward pass itself, and then returns true. The `loss` is already weighted and scaled."""
        return False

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
        """Before the moving average is swapped in."""

    def on_validation_batch_end(self, trainer: Trainer, batch: TensorDict, loss: Loss) -> None:
        """Cheaper than `on_batch`. Processes may have unequal numbers of these, so it must not communicate."""

    def on_validation_end(self, trainer: Trainer, metrics: Metrics) -> None:
        """After the scores have been compared with the best so far."""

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
