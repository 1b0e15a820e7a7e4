"""The loader that configs get by default."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, Literal, override

import torch

from allentrain import distributed
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.data.batch import TensorDict
from allentrain.data.data_loaders.cache import cached
from allentrain.data.data_loaders.data_loader import DataLoader
from allentrain.data.data_loaders.dataset_loaders import DatasetLoader
from allentrain.data.data_loaders.streaming import Stream, Window
from allentrain.data.data_loaders.workers import read_in_workers
from allentrain.data.dataset import Dataset
from allentrain.data.dataset_readers import DatasetReader
from allentrain.data.fingerprint import Fingerprint
from allentrain.data.instance import Instance
from allentrain.data.ragged import Rows
from allentrain.data.samplers import BatchSampler, PlainBatchSampler
from allentrain.data.vocabulary import TokenCounts, Vocabulary
from allentrain.nn.util import int_to_device

_NO_END = 2**62


@DataLoader.register("multiprocess")
class MultiProcessDataLoader(DatasetLoader):
    """Batches a reader's instances. Give it either `batch_size` (with `shuffle` and `drop_last`) or a `batch_sampler`.

    Args:
        drop_last: Leaves out of each training epoch the instances that would not fill a last batch.
        batch_sampler: Decides which instances share a batch. `bucket` puts those of similar length together, which
            saves padding.
        num_workers: How many forked processes parse the data, with the same result as none. That pays only for a slow
            tokenizer, and streamed data uses none.
        max_instances_in_memory: Streams the data: it is read anew in each epoch, this many instances at a time, and is
            shuffled and sorted only among those.
        start_method: Does nothing, as workers are always forked. It is accepted for AllenNLP's configs.
        cuda_device: The GPU that batches are put on when Python code iterates over the loader. The trainer moves
            batches itself.
        cache_directory: A folder that keeps the tokenized data for later runs. The data is read again when the file, or
            the reader's settings or code, have changed.
        collate_fn: A function that makes a batch of a list of indexed instances, in place of the usual padding. Only
            Python code can give one.
    """

    def __new__(cls, *args: Any, max_instances_in_memory: int | None = None, **kwargs: Any) -> "MultiProcessDataLoader":
        streams = cls is MultiProcessDataLoader and max_instances_in_memory is not None
        return super().__new__(StreamingLoader if streams else cls)

    def __init__(
        self,
        reader: DatasetReader,
        data_path: Any,
        *,
        batch_size: int | None = None,
        drop_last: bool = False,
        shuffle: bool = False,
        batch_sampler: BatchSampler | None = None,
        batches_per_epoch: int | None = None,
        num_workers: int = 0,
        max_instances_in_memory: int | None = None,
        start_method: Literal["fork", "spawn", "forkserver"] = "fork",
        cuda_device: int | torch.device | None = None,
        quiet: bool = False,
        cache_directory: str | None = None,
        collate_fn: Callable[[list[Instance]], TensorDict] | None = None,
    ) -> None:
        if batch_sampler is None:
            if batch_size is None:
                raise ConfigurationError("Give either batch_size or batch_sampler.")
            batch_sampler = PlainBatchSampler(batch_size, drop_last, shuffle)
        elif batch_size is not None or drop_last or shuffle:
            raise ConfigurationError("With a batch_sampler, set batch_size, shuffle and drop_last inside it.")
        check_positive(max_instances_in_memory=max_instances_in_memory)
        if max_instances_in_memory and max_instances_in_memory < (batch_sampler.get_batch_size() or 1):
            raise ConfigurationError("max_instances_in_memory must be at least the batch size.")
        if max_instances_in_memory and cache_directory:
            raise ConfigurationError("A stream is read anew in each epoch. Remove cache_directory.")
        check_positive(num_workers=num_workers or None)
        own_share = None
        if distributed.is_distributed():
            own_share = reader.for_rank(distributed.rank(), distributed.world_size())
        self.reader = own_share or reader
        self.is_sharded = own_share is not None
        super().__init__(lambda: self.reader.read(data_path), data_path, batch_sampler, batches_per_epoch)
        self.max_instances_in_memory: Any = max_instances_in_memory
        self._collate_fn = collate_fn
        self._num_workers = num_workers
        self._cache_directory = cache_directory
        self._device = None if cuda_device is None else int_to_device(cuda_device)

    @override
    def _load(self) -> Dataset:
        workers = partial(read_in_workers, self.reader, self.data_path, self._num_workers)
        read = workers if self._num_workers else self._read
        if self._cache_directory is None:
            return Dataset(read, self.data_path)
        return Dataset(read, self.data_path, partial(cached, self._cache_directory, self.reader, self.data_path))

    @override
    def _collate(self, dataset: Dataset, rows: Rows) -> TensorDict:
        if self._collate_fn is None:
            return super()._collate(dataset, rows)
        return self._collate_fn([dataset[row] for row in rows])


class StreamingLoader(MultiProcessDataLoader):
    """What that loader is with `max_instances_in_memory`. It shuffles and sorts within windows."""

    _vocab: Vocabulary | None = None

    @cached_property
    def _stream(self) -> Stream:
        return Stream(self.reader, self.data_path, self.max_instances_in_memory, may_be_empty=self.is_sharded)

    @override
    def iter_instances(self) -> Iterator[Instance]:
        for instance in self._read():
            if self._vocab is not None:
                instance.index_fields(self._vocab)
            yield instance

    @override
    def count_vocab_items(self, counter: TokenCounts) -> None:
        for window in self._stream.windows(self.batch_sampler, seed=0, passes=[0]):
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
            windows = self._stream.windows(self.batch_sampler, seed, passes=[epoch])
            wanted = range(start, _NO_END, step)
        else:
            first = epoch * self.batches_per_epoch
            windows = self._stream.endless_windows(self.batch_sampler, seed, first + start)
            wanted = range(first + start, first + self.batches_per_epoch, step)
        return (batch for _, batch in self._batches_of(windows, wanted))

    @override
    def evaluation_batches(self, start: int = 0, step: int = 1) -> Iterator[tuple[Rows, TensorDict]]:
        windows = self._stream.windows(self.batch_sampler.for_evaluation(), seed=0, passes=[0])
        return self._batches_of(windows, range(start, _NO_END, step))

    def _batches_of(self, windows: Iterator[Window], wanted: range) -> Iterator[tuple[Rows, TensorDict]]:
        if self._vocab is None:
            raise ConfigurationError("Call index_with(vocab) on the data loader before taking batches from it.")
        for window in windows:
            numbers = [number for number in range(window.first_batch, window.end_batch) if number in wanted]
            if numbers:
                dataset, batches = window.select(numbers)
                dataset.index_with(self._vocab)
                for number, rows in zip(numbers, batches, strict=True):
                    yield window.positions(number), self._collate(dataset, rows)
            if window.end_batch >= wanted.stop:
                return
