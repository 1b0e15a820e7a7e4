"""A seeded share of another reader's instances."""

import math
from collections.abc import Iterable, Iterator
from itertools import count
from random import Random
from typing import Any, TypeVar

from typing_extensions import override

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data.dataset_readers.dataset_reader import DatasetReader, Deferred
from allentrain.data.dataset_readers.records import without_blanks
from allentrain.data.instance import Instance

T = TypeVar("T")


class ShareReader(DatasetReader):
    """Reads a random `share` of the instances or, with `rest`, all the others.

    One is drawn from each stretch of 1/share instances. That needs no count beforehand, and takes the same share of
    every label from a file that is sorted by label.
    """

    def __init__(self, reader: DatasetReader, share: float, seed: int, rest: bool = False) -> None:
        super().__init__()
        if not 0 < share < 1:
            raise ConfigurationError(f"A share of the data must be between 0 and 1, not {share}.")
        self.reader = reader
        self._share = share
        self._seed = seed
        self._rest = rest

    @override
    def _read(self, file_path: Any) -> Iterable[Instance]:
        return self._select(self.reader.read(file_path))

    @override
    def read_for_prediction(self, file_path: Any) -> Iterator[Instance | DataError]:
        return self._select(without_blanks(self.reader.read_for_prediction(file_path)))

    @override
    def deferred(self, file_path: Any) -> Iterator[Deferred]:
        return self._select(self.reader.deferred(file_path))

    def _select(self, items: Iterable[T]) -> Iterator[T]:
        return (item for item, drawn in zip(items, self._draws(), strict=False) if drawn != self._rest)

    def _draws(self) -> Iterator[bool]:
        random = Random(self._seed)
        for stretch in count():
            length = math.floor((stretch + 1) / self._share) - math.floor(stretch / self._share)
            # random() alone is promised to stay the same in every version of Python.
            drawn = int(random.random() * length)
            yield from (position == drawn for position in range(length))
