"""The base class of the losses that need no labels."""

from typing import Any

from allentrain.common import Registrable
from allentrain.data import DataLoader, TensorDict
from allentrain.data.data_loaders import IterableLoader
from allentrain.evaluation import Loss, Metrics
from allentrain.training.gradient_descent import GradientDescentTrainer
from allentrain.training.unlabelled.distributions import Distribution, read_distributions
from allentrain.training.unlabelled.streams import Stream
from allentrain.training.updates.updater import BatchGroup, Objective


class UnlabelledObjective(Registrable):
    """A subclass writes `loss`. Every process calls each of the other methods at the same point."""

    default_implementation = "pseudo_labels"

    def __init__(self, trainer: GradientDescentTrainer, stream: Stream) -> None:
        self.trainer = trainer
        self.stream = stream

    def loss(self, batch: TensorDict) -> Loss:
        """The loss of a batch from `with_targets`. Single numbers in its `outputs` are reported."""
        raise NotImplementedError

    def with_targets(self, group: BatchGroup) -> BatchGroup:
        """Adds to a step's batches whatever must be worked out before the update, and with no gradient."""
        return group

    def after_step(self) -> None:
        """Called after each step, of either stream, once the warm-up is over."""

    def validate(self) -> Metrics:
        """Numbers to report with the validation metrics."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass

    def predict(self, batch: TensorDict) -> dict[str, Distribution]:
        model = self.trainer.model
        return read_distributions(model, Loss.of(model, batch).outputs)

    def measure(self, objective: Objective, data: DataLoader | BatchGroup) -> Metrics:
        """The means of an objective's numbers over all processes, with no dropout and no gradient."""
        if not isinstance(data, DataLoader):
            data = IterableLoader(data)
            data.is_sharded = True  # A group is this process's share already.
        return self.trainer.validator.measure(objective, data)

    def check(self) -> None:
        """Tries one step's batches, so that a model that does not fit is found before the warm-up, not after it."""
        self.measure(self.loss, self.with_targets(next(self.stream.groups(0, 0, 0))))
