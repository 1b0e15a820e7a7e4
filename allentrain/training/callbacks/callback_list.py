"""A trainer's callbacks, called as one."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from torch import Tensor

from allentrain import distributed
from allentrain.common.checks import ConfigurationError
from allentrain.data import TensorDict
from allentrain.evaluation import Loss, Metrics
from allentrain.training.callbacks.callback import TrainerCallback
from allentrain.training.callbacks.entries import Kind, to_entry
from allentrain.training.callbacks.log_writer import LogWriterCallback
from allentrain.training.updates.updater import BatchGroup, Update

logger = logging.getLogger(__name__)


class Callbacks(list[TrainerCallback]):
    """Log writers start first and are otherwise called last, so that they record all that the others do."""

    def __init__(self, callbacks: Iterable[TrainerCallback] = ()) -> None:
        super().__init__(sorted(callbacks, key=_is_log_writer))
        self._started: list[TrainerCallback] = []

    @classmethod
    def with_defaults(cls, chosen: Sequence[TrainerCallback], defaults: Sequence[TrainerCallback]) -> "Callbacks":
        """The defaults come first, as they add to the metrics. A chosen one of the same class takes their place."""
        first = []
        for default in defaults:
            replacements = [callback for callback in chosen if isinstance(callback, type(default))]
            first.append(replacements[0] if replacements else default)
        placed = {id(callback) for callback in first}
        rest = [callback for callback in chosen if id(callback) not in placed]
        return cls(first + rest)

    def log(self, values: Mapping[str, Any], kind: Kind = "other") -> None:
        """Gives each log these numbers, texts, tensors (as histograms) and matplotlib figures, at the current step."""
        entries = {name: to_entry(name, value) for name, value in values.items()}
        for callback in self:
            if isinstance(callback, LogWriterCallback):
                callback.log(kind, entries)

    def use(self, hook: str) -> bool:
        """Whether any callback has this hook, and so whether its arguments are worth working out."""
        return _is_overridden(hook, *map(type, self))

    def call(self, hook: str, *args: Any, **kwargs: Any) -> None:
        for callback in self:
            getattr(callback, hook)(*args, **kwargs)

    def start(self, trainer: Any) -> None:
        for callback in sorted(self, key=_is_log_writer, reverse=True):
            callback.on_start(trainer, is_primary=distributed.is_primary())
            self._started.append(callback)

    def end(self, trainer: Any) -> None:
        """Ends each callback that started, whatever the others raise. The run's own failure is never hidden."""
        started = self._started
        self._started = []
        errors = []
        report = trainer.history.report
        for callback in sorted(started, key=_is_log_writer):
            try:
                callback.on_end(trainer, metrics=report, epoch=report.get("epoch"), is_primary=distributed.is_primary())
            except Exception as error:
                errors.append(error)
        to_raise = errors.pop(0) if errors and trainer.failure is None else None
        for later_error in errors:
            logger.error("A callback's on_end failed too.", exc_info=later_error)
        if to_raise is not None:
            raise to_raise

    def backward(self, trainer: Any, loss: Loss, weighted_loss: Tensor) -> bool:
        """Offers a batch's backward pass to the callbacks, and tells whether one has made it."""
        if not self.use("on_backward"):
            return False
        is_done = False
        for callback in self:
            trainer.engine.require(["own_backward"], type(callback).__name__)
            if callback.on_backward(trainer, {**loss.outputs, "loss": weighted_loss}, is_done):
                if is_done:
                    raise ConfigurationError(
                        f"{type(callback).__name__}.on_backward made a second backward pass. "
                        "It should do nothing when backward_called is true."
                    )
                is_done = True
        return is_done

    def after_step(self, trainer: Any, group: BatchGroup, updates: list[Update]) -> None:
        self.call("on_batch_end", trainer, group, updates)
        if not self.use("on_batch"):
            return
        outputs = [loss.outputs for update in updates for loss in update.losses]
        norms = [norm for update in updates for norm in update.grad_norms.values()]
        last_norm = norms[-1] if norms else None
        metrics = dict(trainer.running_metrics())
        if updates:
            metrics["batch_loss"] = updates[-1].loss
        number = trainer.progress.epoch_steps
        self._on_batch(trainer, group, outputs, metrics, number, is_training=True, batch_grad_norm=last_norm)

    def after_validation_batch(
        self, trainer: Any, batch: TensorDict, loss: Loss, number: int, running_metrics: Callable[[], Metrics]
    ) -> None:
        self.call("on_validation_batch_end", trainer, batch, loss)
        if not self.use("on_batch"):
            return
        metrics = dict(running_metrics())
        if loss.value is not None:
            metrics["batch_loss"] = loss.means()["loss"]
        self._on_batch(trainer, [batch], [loss.outputs], metrics, number, is_training=False, batch_grad_norm=None)

    def _on_batch(self, trainer: Any, inputs: Any, outputs: Any, metrics: Metrics, number: int, **flags: Any) -> None:
        flags["is_primary"] = distributed.is_primary()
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


@cache
def _is_overridden(hook: str, *classes: type) -> bool:
    return any(getattr(cls, hook) is not getattr(TrainerCallback, hook) for cls in classes)


def _is_log_writer(callback: TrainerCallback) -> bool:
    return isinstance(callback, LogWriterCallback)
