"""Two networks that are trained against each other."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from overrides import override

from allentrain.evaluation import Metrics
from allentrain.models import Model
from allentrain.training.trainer import Trainer
from allentrain.training.trainers.turns import TurnTrainer
from allentrain.training.validation.validator import with_prefix


@Trainer.register("gan")
class GanTrainer(TurnTrainer):
    """Updates the discriminator and the generator in turn.

    Args:
        turns: The names of the submodules to update in each step, in order. List one twice for two updates.
    """

    def __init__(self, model: Model, *, turns: Sequence[str] = ("discriminator", "generator"), **kwargs: Any) -> None:
        super().__init__(model, turns=turns, **kwargs)

    @override
    def validate(self) -> Metrics:
        """Each turn's own numbers, and then the model's when it is given no turn, as `evaluate` reports them."""
        metrics: Metrics = {}
        for name, loader in self.validator.loaders.items():
            for turn in self.optimizations:
                scores = self.validator.score_one(partial(self.turn_loss, turn), loader)
                metrics |= with_prefix(name, {key: scores[key] for key in scores if key.startswith(f"{turn}_")})
        return metrics | super().validate()
