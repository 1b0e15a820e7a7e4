"""What `gan` and `component_wise` have in common."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from overrides import override

from allentrain.common import Lazy
from allentrain.common.checks import ConfigurationError, check_positive, suggest
from allentrain.common.config.signatures import signature_of
from allentrain.data import TensorDict
from allentrain.evaluation import Loss
from allentrain.models import Model
from allentrain.training.gradient_descent import GradientDescentTrainer, OptimizationArgument
from allentrain.training.updates.optimization import Optimization
from allentrain.training.updates.updater import BatchGroup
from allentrain.training.validation.validator import with_prefix


class TurnTrainer(GradientDescentTrainer):
    """Makes an update for each of `turns`, on the same batches, with the loss of `model(**batch, turn=turn)`.

    Each turn has the optimizer of its name, which by default has the model's submodule of that name.

    Args:
        turns: The names of the updates to make in each step, in order.
        every: For any turn, a number of steps: it is taken only once in so many.
        optimizers: For any turn, its own optimizer, schedules and clipping. The trainer's keys are their defaults.
    """

    def __init__(
        self,
        model: Model,
        *,
        turns: Sequence[str],
        every: Mapping[str, int] | None = None,
        optimizers: Mapping[str, OptimizationArgument] | None = None,
        **kwargs: Any,
    ) -> None:
        self.turns = turns
        self.every = every or {}
        optimizers = optimizers or {}
        if "turn" not in signature_of(model.forward).parameters:
            raise ConfigurationError(f"{type(model).__name__}.forward has no `turn` argument to choose the loss by.")
        if not turns:
            raise ConfigurationError("There must be at least one turn.")
        for key, names in {"every": self.every, "optimizers": optimizers}.items():
            if strays := [name for name in names if name not in turns]:
                raise ConfigurationError(f"{key} names {strays[0]!r}. {suggest(strays[0], set(turns), 'turns')}")
        check_positive(**{f"every.{turn}": steps for turn, steps in self.every.items()})
        owned = {
            turn: Lazy(optimizers.get(turn, Lazy(Optimization)).construct, parameters=[rf"^{turn}\."]) for turn in turns
        }
        super().__init__(model, optimizers=owned, **kwargs)

    @override
    def train_step(self, group: BatchGroup) -> None:
        for turn in self.turns:
            if self.progress.step % self.every.get(turn, 1) == 0:
                self.optimize(partial(self.turn_loss, turn), group, using=turn)

    def turn_loss(self, turn: str, batch: TensorDict) -> Loss:
        """The single numbers that the model returns are reported under the turn's name."""
        loss = Loss.of(self.model, batch, turn=turn)
        numbers = loss.unread_means()
        others = {name: value for name, value in loss.outputs.items() if name == "loss" or name not in numbers}
        loss.outputs = others | with_prefix(turn, numbers)
        loss.penalty = self.model.get_regularization_penalty()
        return loss

    @override
    def updates_per_step(self, optimizer: str) -> float:
        return self.turns.count(optimizer) / self.every.get(optimizer, 1)
