"""The order in which an epoch's tasks take turns."""

from collections.abc import Mapping
from itertools import chain, zip_longest
from typing import override

import numpy as np

from allentrain.common import Registrable
from allentrain.common.checks import ConfigurationError, check_positive, suggest
from allentrain.common.util import lazy_groups_of


class MultiTaskScheduler(Registrable):
    """Cuts an epoch into batches. It sees no data, and its loader seeds the global random generators.

    Args:
        batch_size: How many instances a batch has: one number, or one for each task.
        drop_last: Leaves out of a training epoch the batches that are not full.
    """

    default_implementation = "homogeneous_roundrobin"

    is_homogeneous = False
    """Whether each batch has only one task."""

    def __init__(self, batch_size: int | Mapping[str, int], drop_last: bool = False) -> None:
        sizes = batch_size.values() if isinstance(batch_size, Mapping) else [batch_size]
        for size in sizes:
            check_positive(batch_size=size)
        self.batch_size = batch_size
        self.drop_last = drop_last

    def schedule(self, counts: Mapping[str, int], scale: int) -> list[list[str]]:
        """The task of each instance of each batch, given each task's count. Batches are `scale` times their size."""
        raise NotImplementedError

    def size_for(self, task: str) -> int:
        if not isinstance(self.batch_size, Mapping):
            return self.batch_size
        if task not in self.batch_size:
            raise ConfigurationError(
                f"The scheduler's batch_size lacks the task {task!r}.\n{suggest(task, self.batch_size, 'tasks in it')}"
            )
        return self.batch_size[task]

    def _cut(self, tasks: list[str], size: int) -> list[list[str]]:
        return [batch for batch in lazy_groups_of(tasks, size) if len(batch) == size or not self.drop_last]


@MultiTaskScheduler.register("roundrobin")
class RoundRobinScheduler(MultiTaskScheduler):
    """Takes an instance of each task in turn, so that batches mix the tasks that have not run out.

    Args:
        batch_size: How many instances a batch has, of all the tasks together.
    """

    def __init__(self, batch_size: int, drop_last: bool = False) -> None:
        super().__init__(batch_size, drop_last)
        self._size = batch_size

    @override
    def schedule(self, counts: Mapping[str, int], scale: int) -> list[list[str]]:
        return self._cut(in_turn([[task] * count for task, count in counts.items()]), self._size * scale)


@MultiTaskScheduler.register("homogeneous_roundrobin")
class HomogeneousRoundRobinScheduler(MultiTaskScheduler):
    """Takes a batch of each task in turn, so that the largest task has the end of the epoch to itself."""

    is_homogeneous = True

    @override
    def schedule(self, counts: Mapping[str, int], scale: int) -> list[list[str]]:
        return in_turn([self._cut([task] * count, self.size_for(task) * scale) for task, count in counts.items()])


@MultiTaskScheduler.register("homogeneous_shuffled")
class HomogeneousShuffledScheduler(HomogeneousRoundRobinScheduler):
    """Batches of one task each in a random order, so that every task is spread over the whole epoch."""

    @override
    def schedule(self, counts: Mapping[str, int], scale: int) -> list[list[str]]:
        batches = super().schedule(counts, scale)
        return [batches[index] for index in np.random.permutation(len(batches))]


def in_turn[T](lists: list[list[T]]) -> list[T]:
    """The first item of each list, then the second of each that has one, and so on."""
    return [item for item in chain.from_iterable(zip_longest(*lists)) if item is not None]
