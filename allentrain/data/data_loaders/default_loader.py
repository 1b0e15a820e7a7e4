"""The loader that configs get by default."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch
from typing_extensions import override

from allentrain import distributed
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.data.batch import TensorDict
from allentrain.data.cache import cached
from allentrain.data.data_loaders.data_loader import DataLoader
from allentrain.data.data_loaders.dataset_loaders import DatasetLoader
from allentrain.data.data_loaders.streaming import StreamingLoader
from allentrain.data.data_loaders.workers import read_in_workers
from allentrain.data.dataset import Dataset
from allentrain.data.dataset_readers import DatasetReader
from allentrain.data.instance import Instance
from allentrain.data.samplers import BatchSampler, PlainBatchSampler, Rows
from allentrain.nn.util import int_to_device


@DataLoader.register("multiprocess")
class MultiProcessDataLoader(DatasetLoader):
    """Give it either `batch_size` (with `shuffle` and `drop_last`) or a `batch_sampler`.

    With `max_instances_in_memory`, it reads the data anew in each epoch, and holds only that many instances.
    Otherwise `num_workers` processes, which are always forked, read it, and `cache_directory` keeps it for later runs.
    """

    def __new__(cls, *args: Any, max_instances_in_memory: int | None = None, **kwargs: Any) -> "MultiProcessDataLoader":
        streams = cls is MultiProcessDataLoader and max_instances_in_memory is not None
        return super().__new__(_Streaming if streams else cls)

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
        own = reader.for_rank(distributed.rank(), distributed.world_size()) if distributed.is_distributed() else None
        self.reader, self.is_sharded = own or reader, own is not None
        super().__init__(lambda: self.reader.read(data_path), data_path, batch_sampler, batches_per_epoch)
        self.max_instances_in_memory: Any = max_instances_in_memory
        self._collate_fn, self._num_workers, self._cache_directory = collate_fn, num_workers, cache_directory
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


class _Streaming(StreamingLoader, MultiProcessDataLoader):
    pass
