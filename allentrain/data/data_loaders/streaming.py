"""Batches from data that does not fit in memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, islice
from typing import Any

import numpy as np
from typing_extensions import override

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.util import derive_seed
from allentrain.data.batch import TensorDict
from allentrain.data.data_loaders.data_loader import DataLoader
from allentrain.data.data_loaders.dataset_loaders import DatasetLoader
from allentrain.data.dataset import Dataset
from allentrain.data.dataset_readers.dataset_reader import DatasetReader, Deferred
from allentrain.data.fingerprint import Fingerprint
from allentrain.data.instance import Instance
from allentrain.data.samplers import BatchSampler, PlainBatchSampler, Rows
from allentrain.data.vocabulary import TokenCounts, Vocabulary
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
        is_fixed = isinstance(self.sampler, PlainBatchSampler)
        records: Any = self.records
        return self.first_batch + (self.sampler.get_num_batches(records) if is_fixed else len(self.plan))

    @property
    def _is_blind(self) -> bool:
        return type(self.sampler) is PlainBatchSampler

    def select(self, numbers: Sequence[int]) -> tuple[Dataset, list[Rows]]:
        """A dataset with these batches' instances, and each batch's rows in it."""
        batches = [self.plan[number - self.first_batch] for number in numbers]
        if not self._is_blind:
            return self.whole, batches
        rows = np.sort(np.concatenate(batches))
        return self.parsed(rows.tolist()), [np.searchsorted(rows, batch) for batch in batches]


class StreamingLoader(DatasetLoader):
    """Shuffles and sorts within windows. The batches have one order, on any number of processes and after a resume."""

    reader: DatasetReader
    max_instances_in_memory: int
    _vocab: Vocabulary | None = None
    _bookmark: tuple[int, Window, Iterator[Window]] | None = None

    @override
    def iter_instances(self) -> Iterator[Instance]:
        for instance in self._read():
            if self._vocab is not None:
                instance.index_fields(self._vocab)
            yield instance

    @override
    def count_vocab_items(self, counter: TokenCounts) -> None:
        for window in self._windows(self.batch_sampler, 0, [0]):
            window.whole.count_vocab_items(counter)

    @override
    def index_with(self, vocab: Vocabulary) -> None:
        self._vocab = vocab

    @override
    def num_instances(self) -> int:
        return sum(1 for _ in self.reader.deferred(self.data_path))

    @override
    def fingerprint(self, vocab: Vocabulary) -> Fingerprint:
        return DataLoader.fingerprint(self, vocab)

    @override
    def num_batches(self, seed: int, epoch: int) -> int | None:
        return self.batches_per_epoch

    @override
    def batches(self, seed: int, epoch: int, start: int = 0, step: int = 1) -> Iterator[TensorDict]:
        if self.batches_per_epoch is None:
            windows, wanted = self._windows(self.batch_sampler, seed, [epoch]), range(start, 2**62, step)
        else:
            first = epoch * self.batches_per_epoch
            windows = self._endless_windows(seed, first + start)
            wanted = range(first + start, first + self.batches_per_epoch, step)
        return (batch for _, batch in self._batches_of(windows, wanted))

    @override
    def evaluation_batches(self, start: int = 0, step: int = 1) -> Iterator[tuple[Rows, TensorDict]]:
        return self._batches_of(self._windows(self.batch_sampler.for_evaluation(), 0, [0]), range(start, 2**62, step))

    def _batches_of(self, windows: Iterator[Window], wanted: range) -> Iterator[tuple[Rows, TensorDict]]:
        if self._vocab is None:
            raise ConfigurationError("Call index_with(vocab) on the data loader before taking batches from it.")
        for window in windows:
            if numbers := [number for number in range(window.first_batch, window.end_batch) if number in wanted]:
                dataset, batches = window.select(numbers)
                dataset.index_with(self._vocab)
                for number, rows in zip(numbers, batches, strict=True):
                    positions = window.first_row + np.asarray(window.plan[number - window.first_batch])
                    yield positions, self._collate(dataset, rows)
            if window.end_batch >= wanted.stop:
                return

    def _windows(self, sampler: BatchSampler, seed: int, passes: Iterable[int]) -> Iterator[Window]:
        # Whole batches, so that only the last of a pass is short.
        size = self.max_instances_in_memory - self.max_instances_in_memory % (sampler.get_batch_size() or 1)
        batches = 0
        for number in passes:
            records, batches_before = self.reader.deferred(self.data_path), batches
            for row in count(0, size):
                with seeded(own_seed := derive_seed(seed, number, row)):
                    window = Window(list(islice(records, size)), self.data_path, sampler, own_seed, row, batches)
                if not window.records:
                    break
                yield window
                batches = window.end_batch
            if not row and not self.is_sharded:
                raise DataError("there are no instances in it.", self.data_path)
            if batches == batches_before:
                return

    def _endless_windows(self, seed: int, first_batch: int) -> Iterator[Window]:
        """Goes on from the last window if it can, so that an epoch does not read all the earlier ones' data again."""
        if self._bookmark and self._bookmark[0] == seed and self._bookmark[1].first_batch <= first_batch:
            _, current, rest = self._bookmark
            windows: Iterable[Window] = chain([current], rest)
        else:
            windows = rest = self._windows(self.batch_sampler, seed, count())
        for window in windows:
            self._bookmark = (seed, window, rest)
            yield window
