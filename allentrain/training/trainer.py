"""The base class of trainers."""

from collections.abc import Collection
from typing import Literal

from overrides import override

from allentrain.common import Registrable
from allentrain.evaluation import Metrics
from allentrain.models import Model
from allentrain.models.weights import Weights

Resettable = Literal["optimizer", "schedules", "random"]


class Trainer(Registrable):
    """Trains `model`. To write your own, subclass `GradientDescentTrainer`."""

    default_implementation = "gradient_descent"

    def __init__(self, model: Model, serialization_dir: str | None = None) -> None:
        self.model = model
        self.serialization_dir = serialization_dir

    def prepare(self, reset: Collection[Resettable] = ()) -> None:
        """Does all that may find a mistake before the first step. `train` calls it, unless you have."""

    def train(self) -> Metrics:
        """Leaves the best weights in the model."""
        raise NotImplementedError

    def best_weights(self) -> Weights | None:
        """What the archive should hold. `None` if an interrupted run has nothing worth one yet."""
        return self.model.state_dict()


@Trainer.register("no_op")
class NoOpTrainer(Trainer):
    """Archives the model as it was built: for baselines, and models that are already trained."""

    @override
    def train(self) -> Metrics:
        return {}
