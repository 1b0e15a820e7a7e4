"""The base class of data loaders."""

from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import Any

import torch

from allentrain.common import Registrable
from allentrain.common.util import derive_seed
from allentrain.data.batch import TensorDict
from allentrain.data.dataset import Dataset
from allentrain.data.fingerprint import STREAMED_INSTANCES, Fingerprint
from allentrain.data.instance import Instance
from allentrain.data.ragged import Rows
from allentrain.data.vocabulary import TokenCounts, Vocabulary
from allentrain.nn.randomness import seeded
from allentrain.nn.util import get_batch_size


class DataLoader(Registrable):
    """Yields batches. A subclass needs `__iter__`, `iter_instances` and `index_with`, and `__len__` if it has one.

    The trainer reads it through `batches`, which is a pure function of a seed and a position. So a loader has no
    state to save, and every process can work out its own share.
    """

    default_implementation = "multiprocess"

    is_sharded = False
    """Whether each process reads only its own share of the data, so that there is no one order of batches."""

    num_tasks = 1
    """How many of the first evaluation batches it takes to show a model every kind of data that there is."""

    def __iter__(self) -> Iterator[TensorDict]:
        raise NotImplementedError

    def __len__(self) -> int:
        raise TypeError(f"A {type(self).__name__} has no length.")

    def iter_instances(self) -> Iterator[Instance]:
        raise NotImplementedError

    def index_with(self, vocab: Vocabulary) -> None:
        raise NotImplementedError

    def set_target_device(self, device: torch.device) -> None:
        """Asks that plain iteration give batches on `device`. The trainer moves batches itself."""

    def count_vocab_items(self, counter: TokenCounts) -> None:
        for instance in self.iter_instances():
            instance.count_vocab_items(counter)

    def num_instances(self) -> int:
        return sum(1 for _ in self.iter_instances())

    def fingerprint(self, vocab: Vocabulary) -> Fingerprint:
        """Of the first instances, as the rest may take long to read. A loader that holds its data covers it all."""
        with seeded(0):
            first = Dataset(lambda: islice(self.iter_instances(), STREAMED_INSTANCES))
        first.index_with(vocab)
        return Fingerprint.of([first], f"the first {STREAMED_INSTANCES}")

    def caps(self) -> list[str]:
        """The keys that are set and make an epoch leave instances out."""
        return []

    def num_batches(self, seed: int, epoch: int) -> int | None:
        """The length of an epoch, if it is known."""
        try:
            return len(self)
        except (TypeError, NotImplementedError):
            return None

    def batches(self, seed: int, epoch: int, start: int = 0, step: int = 1) -> Iterator[TensorDict]:
        """An epoch's batches `[start::step]`. This default builds the others and drops them; a subclass can seek."""
        return islice(self._repeatable_batches(derive_seed(seed, epoch)), start, None, step)

    def evaluation_batches(self, start: int = 0, step: int = 1) -> Iterator[tuple[Rows, TensorDict]]:
        """Batches `[start::step]` of one pass over every instance, each with its instances' positions in the data."""

        def numbered() -> Iterator[tuple[Rows, TensorDict]]:
            first = 0
            for batch in self._repeatable_batches(0):
                end = first + get_batch_size(batch)
                yield range(first, end), batch
                first = end

        return islice(numbered(), start, None, step)

    def _repeatable_batches(self, seed: int) -> Iterator[TensorDict]:
        """Iterates with a random stream of its own, which neither disturbs the model's nor depends on it."""
        with seeded(seed):
            iterator = iter(self)
        for number in count():
            with seeded(derive_seed(seed, number)):
                batch = next(iterator, None)
            if batch is None:
                return
            yield batch


class IterableLoader(DataLoader):
    """Lets a list of batches, or a torch `DataLoader` of dicts, stand where a loader is expected."""

    def __init__(self, batches: Iterable[TensorDict]) -> None:
        if isinstance(batches, Iterator):
            raise TypeError("An iterator can be read only once. Pass a list, or an object with an __iter__ method.")
        self._batches: Any = batches

    @staticmethod
    def wrap(batches: Iterable[TensorDict]) -> DataLoader:
        return batches if isinstance(batches, DataLoader) else IterableLoader(batches)

    def __iter__(self) -> Iterator[TensorDict]:
        return iter(self._batches)

    def __len__(self) -> int:
        return len(self._batches)
