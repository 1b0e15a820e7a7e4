"""Which stream each step takes its batches from. It is a function of the position, so there is nothing to save."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Literal

from allentrain import distributed
from allentrain.common.checks import ConfigurationError
from allentrain.common.util import derive_seed
from allentrain.data import DataLoader, TensorDict
from allentrain.training.loop.progress import Progress
from allentrain.training.updates.updater import BatchGroup

Mixing = Literal["sequential", "proportional", "alternating"]


def mix(mixing: Mixing, labelled: int, unlabelled: int) -> list[bool]:
    """Whether each step of an epoch is labelled, given the steps in one pass over each stream."""
    if mixing == "sequential":
        return [True] * labelled + [False] * unlabelled
    if mixing == "alternating":
        return [True, False] * max(labelled, unlabelled)
    total = labelled + unlabelled
    return [step * labelled % total < labelled for step in range(total)]


@dataclass
class Stream:
    """A loader's batches, cut into steps, for pass after pass. Each repeat is shuffled anew.

    The trainer makes its streams itself.

    Args:
        name: What messages call the data: `labelled` or `unlabelled`.
        loader: Gives the batches. It must know its length.
        accumulation: How many batches each process takes in a step.
    """

    name: str
    loader: DataLoader
    accumulation: int

    def step_sizes(self, seed: int, epoch: int, repeat: int = 0) -> list[int]:
        """How many batches all the processes together take in each step of a pass."""
        batches = self.loader.num_batches(_seed_of_pass(seed, repeat), epoch)
        if batches is None or self.loader.is_sharded:
            raise ConfigurationError(
                f"The {self.name} data cannot be mixed, as its loader has no length or is sharded. "
                "Use a loader that holds the data in memory."
            )
        if not batches:
            raise ConfigurationError(f"The {self.name} data has no batches. With drop_last, it must fill at least one.")
        width = self.accumulation * distributed.world_size()
        return [min(width, batches - start) for start in range(0, batches, width)]

    def endless_step_sizes(self, seed: int, epoch: int) -> Iterator[int]:
        return (size for repeat in count() for size in self.step_sizes(seed, epoch, repeat))

    def groups(self, seed: int, epoch: int, start: int) -> Iterator[BatchGroup]:
        """This process's group for each step from `start` on. It may be empty at the end of a pass."""
        rank = distributed.rank()
        world_size = distributed.world_size()
        for repeat in count():
            steps = len(self.step_sizes(seed, epoch, repeat))
            if start < steps:
                first = start * self.accumulation * world_size + rank
                batches = self.loader.batches(_seed_of_pass(seed, repeat), epoch, first, world_size)
                yield from (list(islice(batches, self.accumulation)) for _ in range(start, steps))
            start = max(0, start - steps)


def _seed_of_pass(seed: int, repeat: int) -> int:
    """The first pass has the order that the plain trainer would give it."""
    return derive_seed(seed, "repeat", repeat) if repeat else seed


class StreamGroup(list[TensorDict]):
    """A step's batches. `epochs` is how far training will be past the warm-up when the step is done."""

    def __init__(self, batches: Iterable[TensorDict], is_labelled: bool, epochs: float) -> None:
        super().__init__(batches)
        self.is_labelled = is_labelled
        self.epochs = epochs


@dataclass
class Mixer:
    """Mixes whole steps, not batches, so that the order is the same for any split of a step's instances."""

    labelled: Stream
    unlabelled: Stream
    mixing: Mixing
    warmup_epochs: int

    def order(self, seed: int, epoch: int) -> list[bool]:
        """Whether each step of the epoch is labelled."""
        labelled = len(self.labelled.step_sizes(seed, epoch))
        unlabelled = len(self.unlabelled.step_sizes(seed, epoch))
        return [True] * labelled if epoch < self.warmup_epochs else mix(self.mixing, labelled, unlabelled)

    def groups(self, progress: Progress) -> Iterator[StreamGroup]:
        """This process's groups for the rest of the epoch."""
        seed = progress.data_seed
        epoch = progress.epoch
        order = self.order(seed, epoch)
        start = self._steps_done(order, progress)
        labelled_done = sum(order[:start])
        labelled = self.labelled.groups(seed, epoch, labelled_done)
        unlabelled = self.unlabelled.groups(seed, epoch, start - labelled_done)
        for done, is_labelled in enumerate(order[start:], start + 1):
            batches = next(labelled if is_labelled else unlabelled)
            yield StreamGroup(batches, is_labelled, epochs=epoch - self.warmup_epochs + done / len(order))

    def _steps_done(self, order: list[bool], progress: Progress) -> int:
        """Found from the count of batches, which keeps its meaning when a run resumes on other processes."""
        labelled_sizes = self.labelled.endless_step_sizes(progress.data_seed, progress.epoch)
        unlabelled_sizes = self.unlabelled.endless_step_sizes(progress.data_seed, progress.epoch)
        batches = 0
        for step, is_labelled in enumerate(order):
            batches += next(labelled_sizes if is_labelled else unlabelled_sizes)
            if batches > progress.epoch_batches:
                return step
        return len(order)
