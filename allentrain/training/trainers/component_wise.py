"""Sub-models that each learn alone, under a model that learns to combine them."""

from collections.abc import Sequence
from typing import Any

from allentrain.models import Model
from allentrain.training.trainer import Trainer
from allentrain.training.trainers.turns import TurnTrainer


@Trainer.register("component_wise")
class ComponentWiseTrainer(TurnTrainer):
    """Updates each component on its own loss, and then the `combiner` on what the updated components give.

    Args:
        turns: The names of the submodules to update in each step, in order. Without it, all that have something to
            train, with `combiner` last.
    """

    def __init__(self, model: Model, *, turns: Sequence[str] | None = None, **kwargs: Any) -> None:
        if turns is None:
            parts = model.named_children()
            trainable = [name for name, part in parts if any(weight.requires_grad for weight in part.parameters())]
            turns = sorted(trainable, key=lambda name: name == "combiner")
        super().__init__(model, turns=turns, **kwargs)
