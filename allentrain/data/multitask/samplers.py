"""How much of an epoch each task gets."""

from collections.abc import Mapping, Sized
from typing import override

from allentrain.common import Registrable
from allentrain.common.checks import ConfigurationError, check_positive


class MultiTaskEpochSampler(Registrable):
    """Decides how much of an epoch each task gets."""

    def get_task_proportions(self, data_loaders: Mapping[str, Sized]) -> Mapping[str, float]:
        """Each task's share of an epoch's instances, which need not add up to 1. `len` gives a task's size."""
        raise NotImplementedError


@MultiTaskEpochSampler.register("uniform")
class UniformSampler(MultiTaskEpochSampler):
    """The same share for every task."""

    @override
    def get_task_proportions(self, data_loaders: Mapping[str, Sized]) -> Mapping[str, float]:
        return dict.fromkeys(data_loaders, 1.0)


@MultiTaskEpochSampler.register("proportional")
class ProportionalSampler(MultiTaskEpochSampler):
    """Shares in proportion to the tasks' sizes."""

    @override
    def get_task_proportions(self, data_loaders: Mapping[str, Sized]) -> Mapping[str, float]:
        return {task: len(data) for task, data in data_loaders.items()}


@MultiTaskEpochSampler.register("temperature")
class TemperatureSampler(MultiTaskEpochSampler):
    """Shares in proportion to size ** (1 / temperature), which gives small tasks more than their size would.

    Args:
        temperature: With 1, the shares follow the tasks' sizes. The higher it is, the more alike they are.
    """

    def __init__(self, temperature: float) -> None:
        check_positive(temperature=temperature)
        self.temperature = temperature

    @override
    def get_task_proportions(self, data_loaders: Mapping[str, Sized]) -> Mapping[str, float]:
        largest = max(map(len, data_loaders.values()))  # Dividing by it keeps a low temperature from overflowing.
        return {task: (len(data) / largest) ** (1 / self.temperature) for task, data in data_loaders.items()}


@MultiTaskEpochSampler.register("weighted")
class WeightedSampler(MultiTaskEpochSampler):
    """Shares that are given, whatever the tasks' sizes.

    Args:
        weights: A number for each task, to which its share is in proportion. A task with 0 is not trained on.
    """

    def __init__(self, weights: Mapping[str, float]) -> None:
        if any(weight < 0 for weight in weights.values()) or not any(weights.values()):
            raise ConfigurationError("weights cannot be negative, and at least one must be above 0.")
        self.weights = weights

    @override
    def get_task_proportions(self, data_loaders: Mapping[str, Sized]) -> Mapping[str, float]:
        return self.weights
