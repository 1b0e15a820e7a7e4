"""Loaders whose data fits in memory."""

import random
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import count, islice
from typing import Any, Self, override

import torch

from allentrain.common.checks import DataError, check_positive
from allentrain.common.util import derive_seed
from allentrain.data.batch import TensorDict
from allentrain.data.data_loaders.data_loader import DataLoader
from allentrain.data.dataset import Dataset
from allentrain.data.dataset_readers import DatasetReader
from allentrain.data.fingerprint import Fingerprint
from allentrain.data.instance import Instance
from allentrain.data.ragged import Rows
from allentrain.data.samplers import BatchSampler, PlainBatchSampler
from allentrain.data.vocabulary import TokenCounts, Vocabulary
from allentrain.nn.randomness import seeded
from allentrain.nn.util import move_to_device


class DatasetLoader(DataLoader):
    """Reads its data when that is first needed. An epoch is a list of row numbers, so seeking builds no batch.

    Args:
        batch_size: How many instances a batch has.
        shuffle: Takes the instances in a new random order each epoch, and not in the order of the file.
        batches_per_epoch: Ends a training epoch after this many batches. The next goes on from there, through pass
            after pass of the data.
        quiet: Does nothing. It is accepted for AllenNLP's configs.
    """

    def __init__(
        self,
        read: Callable[[], Iterable[Instance]],
        data_path: Any,
        sampler: BatchSampler,
        batches_per_epoch: int | None,
    ) -> None:
        check_positive(batches_per_epoch=batches_per_epoch)
        self._read = read
        self.data_path = data_path
        self.batch_sampler = sampler
        self.batches_per_epoch = batches_per_epoch
        self._device: torch.device | None = None
        self._pass_lengths: dict[tuple[int, int], int] = {}
        self._epochs = count()

    @cached_property
    def dataset(self) -> Dataset:
        # Seeded, so that a reader that draws random numbers gives the same data after a resume.
        with seeded(self._own_seed):
            dataset = self._load()
        if not dataset and not self.is_sharded:
            raise DataError("there are no instances in it.", self.data_path or "the data")
        return dataset

    def _load(self) -> Dataset:
        return Dataset(self._read, self.data_path)

    @override
    def iter_instances(self) -> Iterator[Instance]:
        return iter(self.dataset)

    @override
    def count_vocab_items(self, counter: TokenCounts) -> None:
        self.dataset.count_vocab_items(counter)

    @override
    def index_with(self, vocab: Vocabulary) -> None:
        self.dataset.index_with(vocab)

    @override
    def set_target_device(self, device: torch.device) -> None:
        self._device = device

    @override
    def num_instances(self) -> int:
        return len(self.dataset)

    @override
    def fingerprint(self, vocab: Vocabulary) -> Fingerprint:
        return Fingerprint.of([self.dataset])

    @override
    def caps(self) -> list[str]:
        settings = {"batches_per_epoch": self.batches_per_epoch, "drop_last": self.batch_sampler.drop_last}
        return [name for name, value in settings.items() if value]

    @override
    def num_batches(self, seed: int, epoch: int) -> int | None:
        return self.batches_per_epoch or self._pass_length(seed, epoch)

    @override
    def batches(self, seed: int, epoch: int, start: int = 0, step: int = 1) -> Iterator[TensorDict]:
        if self.batches_per_epoch is None:
            plan: Iterable[Rows] = self._plan(seed, epoch)
        else:
            plan = islice(self._endless_plan(seed, epoch * self.batches_per_epoch), self.batches_per_epoch)
        return (self._collate(self.dataset, rows) for rows in islice(plan, start, None, step))

    @override
    def evaluation_batches(self, start: int = 0, step: int = 1) -> Iterator[tuple[Rows, TensorDict]]:
        with seeded(0):
            plan = list(self.batch_sampler.for_evaluation().get_batch_indices(self.dataset))
        return ((rows, self._collate(self.dataset, rows)) for rows in plan[start::step])

    def _collate(self, dataset: Dataset, rows: Rows) -> TensorDict:
        return dataset.gather(rows)

    def _plan(self, seed: int, number: int) -> list[Rows]:
        dataset = self.dataset
        with seeded(derive_seed(seed, number)):
            return list(self.batch_sampler.get_batch_indices(dataset))

    def _pass_length(self, seed: int, number: int) -> int:
        if self.batch_sampler.get_batch_size() is not None:
            return self.batch_sampler.get_num_batches(self.dataset)
        if (seed, number) not in self._pass_lengths:
            self._pass_lengths[seed, number] = len(self._plan(seed, number))
        return self._pass_lengths[seed, number]

    def _endless_plan(self, seed: int, start: int) -> Iterator[Rows]:
        for number in count():
            length = self._pass_length(seed, number)
            if not length:
                return
            if start < length:
                yield from self._plan(seed, number)[start:]
            start = max(0, start - length)

    @cached_property
    def _own_seed(self) -> int:
        """For use outside a trainer. It follows `random.seed`, without moving that generator."""
        return derive_seed(random.getstate())

    def __iter__(self) -> Iterator[TensorDict]:
        for batch in self.batches(self._own_seed, next(self._epochs)):
            yield batch if self._device is None else move_to_device(batch, self._device)

    def __len__(self) -> int:
        length = self.num_batches(self._own_seed, 0)
        return super().__len__() if length is None else length


@DataLoader.register("simple", constructor="from_dataset_reader")
class SimpleDataLoader(DatasetLoader):
    """Batches a list of instances."""

    def __init__(
        self,
        instances: Iterable[Instance],
        batch_size: int,
        *,
        shuffle: bool = False,
        batches_per_epoch: int | None = None,
        vocab: Vocabulary | None = None,
    ) -> None:
        self.instances = list(instances)
        sampler = PlainBatchSampler(batch_size, shuffle=shuffle)
        super().__init__(lambda: self.instances, None, sampler, batches_per_epoch)
        if vocab is not None:
            self.index_with(vocab)

    @classmethod
    def from_dataset_reader(
        cls,
        reader: DatasetReader,
        data_path: Any,
        batch_size: int,
        shuffle: bool = False,
        batches_per_epoch: int | None = None,
        quiet: bool = False,
    ) -> Self:
        """Reads all the instances into a list at once, and batches that."""
        loader = cls(reader.read(data_path), batch_size, shuffle=shuffle, batches_per_epoch=batches_per_epoch)
        loader.data_path = data_path
        return loader
