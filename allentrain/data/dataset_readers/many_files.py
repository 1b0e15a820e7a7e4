"""Data in many files, of which each process reads only some."""

import glob
import math
import os
from collections.abc import Iterable, Iterator
from copy import copy
from itertools import chain, islice
from typing import Any, Self, override

from allentrain.common.checks import DataError
from allentrain.data.dataset_readers.dataset_reader import DatasetReader, Deferred, ReaderWrapper
from allentrain.data.instance import Instance


@DatasetReader.register("sharded")
class ShardedDatasetReader(ReaderWrapper):
    """Reads the files of a glob or a folder in the order of their names, or those of a list.

    Args:
        base_reader: Reads each of the files.
    """

    def __init__(self, base_reader: DatasetReader, **kwargs: Any) -> None:
        super().__init__(base_reader, **kwargs)
        self._rank = 0
        self._world_size = 1

    @override
    def for_rank(self, rank: int, world_size: int) -> Self | None:
        if self.max_instances is not None:  # Which instances come first is known only to one who reads them all.
            return None
        twin = copy(self)
        twin._rank = rank
        twin._world_size = world_size
        return twin

    @override
    def _read(self, file_path: Any) -> Iterable[Instance]:
        return chain.from_iterable(map(self.reader.read, self._own_shards(file_path)))

    @override
    def deferred(self, file_path: Any) -> Iterator[Deferred]:
        return islice(chain.from_iterable(map(self.reader.deferred, self._own_shards(file_path))), self.max_instances)

    @override
    def read_for_prediction(self, file_path: Any) -> Iterator[Instance | DataError]:
        return chain.from_iterable(map(self.reader.read_for_prediction, self._own_shards(file_path)))

    def _own_shards(self, file_path: Any) -> list[str]:
        """Neighbours, so that the ranks' instances, one rank after another, are in the order of one process's."""
        shards = _shards(file_path)
        first = math.ceil(self._rank * len(shards) / self._world_size)
        end = math.ceil((self._rank + 1) * len(shards) / self._world_size)
        return shards[first:end]


def _shards(path: Any) -> list[str]:
    if isinstance(path, list):
        return [shard for part in path for shard in _shards(part)]
    path = os.path.expanduser(path)
    if "://" in path or os.path.isfile(path):
        return [path]
    pattern = os.path.join(glob.escape(path), "*") if os.path.isdir(path) else path
    shards = sorted(filter(os.path.isfile, glob.glob(pattern)))
    if not shards:
        raise DataError("no file matches this.", path)
    return shards
