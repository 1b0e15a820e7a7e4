"""Batches from data that does not fit in memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from allentrain.common.checks import DataError
from allentrain.common.util import derive_seed
from allentrain.data.dataset import Dataset
from allentrain.data.dataset_readers.dataset_reader import DatasetReader, Deferred
from allentrain.data.ragged import Rows
from allentrain.data.samplers import BatchSampler, PlainBatchSampler
from allentrain.nn.randomness import seeded


@dataclass
class Window:
    """Consecutive records, of which only those in a wanted batch become instances, unless the sampler needs all."""

    records: list[Deferred]
    file: Any
    sampler: BatchSampler
    seed: int
    first_row: int
    first_batch: int

    def parsed(self, rows: Iterable[int]) -> Dataset:
        records = [self.records[row] for row in rows]
        with seeded(self.seed):
            return Dataset(lambda: (make() for make in records), self.file)

    @cached_property
    def whole(self) -> Dataset:
        return self.parsed(range(len(self.records)))

    @cached_property
    def plan(self) -> list[Rows]:
        instances: Any = self.records if self._is_blind else self.whole
        with seeded(self.seed):
            return list(self.sampler.get_batch_indices(instances))

    @property
    def end_batch(self) -> int:
        """The number of the next window's first batch."""
        if not isinstance(self.sampler, PlainBatchSampler):
            return self.first_batch + len(self.plan)
        records: Any = self.records  # This sampler only counts them.
        return self.first_batch + self.sampler.get_num_batches(records)

    def positions(self, number: int) -> Rows:
        """Where a batch's instances are in all the data."""
        return self.first_row + np.asarray(self.plan[number - self.first_batch])

    @property
    def _is_blind(self) -> bool:
        """Whether the sampler makes its batches without looking at the instances."""
        return type(self.sampler) is PlainBatchSampler

    def select(self, numbers: Sequence[int]) -> tuple[Dataset, list[Rows]]:
        """A dataset with these batches' instances, and each batch's rows in it."""
        batches = [self.plan[number - self.first_batch] for number in numbers]
        if not self._is_blind:
            return self.whole, batches
        rows = np.sort(np.concatenate(batches))
        return self.parsed(rows.tolist()), [np.searchsorted(rows, batch) for batch in batches]


class _Bookmark(NamedTuple):
    seed: int
    window: Window
    later_windows: Iterator[Window]


class Stream:
    """Reads data a window at a time. The windows are the same on any number of processes and after a resume."""

    def __init__(self, reader: DatasetReader, data_path: Any, max_instances: int, may_be_empty: bool) -> None:
        self._reader = reader
        self._data_path = data_path
        self._max_instances = max_instances
        self._may_be_empty = may_be_empty
        self._bookmark: _Bookmark | None = None

    def windows(self, sampler: BatchSampler, seed: int, passes: Iterable[int]) -> Iterator[Window]:
        """Those of each pass over the data in turn. Batches are numbered on through all the passes."""
        # Whole batches, so that only the last of a pass is short.
        size = self._max_instances - self._max_instances % (sampler.get_batch_size() or 1)
        num_batches = 0
        for number in passes:
            records = self._reader.deferred(self._data_path)
            num_batches_before = num_batches
            for first_row in count(0, size):
                window_seed = derive_seed(seed, number, first_row)
                with seeded(window_seed):
                    taken = list(islice(records, size))
                if not taken:
                    break
                window = Window(taken, self._data_path, sampler, window_seed, first_row, num_batches)
                yield window
                num_batches = window.end_batch
            if first_row == 0 and not self._may_be_empty:
                raise DataError("there are no instances in it.", self._data_path)
            if num_batches == num_batches_before:
                return

    def endless_windows(self, sampler: BatchSampler, seed: int, first_batch: int) -> Iterator[Window]:
        """Goes on from the last window if it can, so that an epoch does not read all the earlier ones' data again."""
        mark = self._bookmark
        if mark and mark.seed == seed and mark.window.first_batch <= first_batch:
            later_windows = mark.later_windows
            yield mark.window
        else:
            later_windows = self.windows(sampler, seed, count())
        del mark  # Or its window would stay in memory for the whole epoch.
        for window in later_windows:
            self._bookmark = _Bookmark(seed, window, later_windows)
            yield window
