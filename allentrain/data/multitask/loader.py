"""Batches from several tasks' data."""

import logging
import math
import random
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from itertools import chain, count, islice
from typing import Any, NamedTuple, override

import numpy as np
import torch

from allentrain.common.checks import ConfigurationError, DataError, check_positive
from allentrain.common.util import derive_seed, lazy_groups_of
from allentrain.data.batch import TensorDict
from allentrain.data.data_loaders import DataLoader
from allentrain.data.dataset import Dataset
from allentrain.data.dataset_readers import DatasetReader, ShareReader
from allentrain.data.fingerprint import Fingerprint
from allentrain.data.instance import Instance
from allentrain.data.multitask.batches import joined
from allentrain.data.multitask.readers import MultiTaskDatasetReader
from allentrain.data.multitask.samplers import MultiTaskEpochSampler
from allentrain.data.multitask.schedulers import MultiTaskScheduler, in_turn
from allentrain.data.ragged import Ints, Rows
from allentrain.data.samplers import PlainBatchSampler
from allentrain.data.vocabulary import TokenCounts, Vocabulary
from allentrain.nn.randomness import seeded
from allentrain.nn.util import int_to_device, move_to_device

logger = logging.getLogger(__name__)

PlannedBatch = list[tuple[str, int]]
"""The task and the row number of each instance."""


class _ScoredBatch(NamedTuple):
    dataset: Dataset
    rows: Ints
    positions: Ints
    """The same rows, counted through all the tasks' data."""


@DataLoader.register("multitask")
class MultiTaskDataLoader(DataLoader):
    """Batches the data of several tasks, which a `multitask` reader reads.

    Args:
        scheduler: Puts an epoch's instances in batches, and decides how the tasks take turns.
        sampler: Decides each task's share of an epoch. A task then goes on from where the last epoch left it, through
            pass after pass of its data. With none, an epoch has every instance once.
        instances_per_epoch: How many instances an epoch has, for the `sampler` to share out. By default, as many as all
            the tasks have together.
        num_workers: Does nothing, as all the data is read in this process and held in memory. It is accepted for
            AllenNLP's configs.
        max_instances_in_memory: Does nothing, as all the data is read in this process and held in memory. It is
            accepted for AllenNLP's configs.
        start_method: Does nothing, as all the data is read in this process and held in memory. It is accepted for
            AllenNLP's configs.
        instance_queue_size: Does nothing, as all the data is read in this process and held in memory. It is accepted
            for AllenNLP's configs.
        instance_chunk_size: Does nothing, as all the data is read in this process and held in memory. It is accepted
            for AllenNLP's configs.
        shuffle: Takes each task's instances in a new random order in each pass over them.
        cuda_device: The GPU that batches are put on when Python code iterates over the loader. The trainer moves
            batches itself.
    """

    def __init__(
        self,
        reader: DatasetReader,
        data_path: Any,
        scheduler: MultiTaskScheduler,
        *,
        sampler: MultiTaskEpochSampler | None = None,
        instances_per_epoch: int | None = None,
        num_workers: Mapping[str, int] | None = None,
        max_instances_in_memory: Mapping[str, int] | None = None,
        start_method: Mapping[str, str] | None = None,
        instance_queue_size: Mapping[str, int] | None = None,
        instance_chunk_size: Mapping[str, int] | None = None,
        shuffle: bool = True,
        cuda_device: int | torch.device | None = None,
    ) -> None:
        check_positive(instances_per_epoch=instances_per_epoch)
        if instances_per_epoch is not None and sampler is None:
            raise ConfigurationError("instances_per_epoch needs a sampler, to share them out among the tasks.")
        if max_instances_in_memory:
            logger.warning("max_instances_in_memory has no effect: the multitask loader holds all of its data.")
        self.reader = reader
        self.data_path = data_path
        self._paths = _unwrapped(reader).paths_by_task(data_path)
        self.num_tasks = len(self._paths)
        self.scheduler = scheduler
        self.sampler = sampler
        self._instances_per_epoch = instances_per_epoch
        self._shuffle = shuffle
        self._device = None if cuda_device is None else int_to_device(cuda_device)
        self._own_seed = derive_seed(random.getstate())
        self._epochs = count()

    @cached_property
    def datasets(self) -> dict[str, Dataset]:
        """Each task's data, which is read when it is first needed."""
        return {task: self._read_task(task, path) for task, path in self._paths.items()}

    def _read_task(self, task: str, path: Any) -> Dataset:
        with seeded(self._own_seed):
            dataset = Dataset(partial(self.reader.read, {task: path}), path)
        if not dataset:
            raise DataError("there are no instances in it.", path)
        return dataset

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many instances of each task an epoch has."""
        sizes = {task: len(dataset) for task, dataset in self.datasets.items()}
        if self.sampler is None:
            return sizes
        shares = self.sampler.get_task_proportions(self.datasets)
        if shares.keys() != sizes.keys():
            raise ConfigurationError(
                f"The sampler's tasks ({', '.join(shares)}) must be those of the data ({', '.join(sizes)})."
            )
        total = self._instances_per_epoch or sum(sizes.values())
        exact = {task: total * shares[task] / sum(shares.values()) for task in sizes}
        counts = _rounded_to_total(exact, total)
        starved = [task for task in sizes if shares[task] and not counts[task]]
        if starved:
            raise ConfigurationError(f"An epoch would have no instance of {starved[0]}. Raise instances_per_epoch.")
        return counts

    def schedule(self, seed: int, epoch: int, batches_per_step: int = 1) -> list[list[str]]:
        """The task of each instance of each step."""
        counts = self.counts
        with seeded(derive_seed(seed, epoch)):
            return self.scheduler.schedule(counts, batches_per_step)

    def plan(self, seed: int, epoch: int, batches_per_step: int = 1) -> list[list[PlannedBatch]]:
        """An epoch's steps. Each has the instances of one batch `batches_per_step` times the size, cut into batches."""
        rows = {task: self._endless_rows(task, seed, epoch * size) for task, size in self.counts.items()}
        steps = []
        for tasks in self.schedule(seed, epoch, batches_per_step):
            instances = [(task, next(rows[task])) for task in tasks]
            steps.append(list(lazy_groups_of(instances, self.scheduler.size_for(tasks[0]))))
        return steps

    def _endless_rows(self, task: str, seed: int, start: int) -> Iterator[int]:
        size = len(self.datasets[task])
        first_pass, skipped = divmod(start, size)
        for number in count(first_pass):
            generator = np.random.default_rng(derive_seed(seed, task, number))
            order = generator.permutation(size) if self._shuffle else np.arange(size)
            yield from order[skipped:].tolist()
            skipped = 0

    def collate(self, planned: PlannedBatch) -> TensorDict:
        rows: dict[str, list[int]] = {}
        for task, row in planned:
            rows.setdefault(task, []).append(row)
        return joined([self.datasets[task].gather(of_task) for task, of_task in rows.items()])

    @override
    def batches(self, seed: int, epoch: int, start: int = 0, step: int = 1) -> Iterator[TensorDict]:
        return map(self.collate, islice(chain.from_iterable(self.plan(seed, epoch)), start, None, step))

    @override
    def num_batches(self, seed: int, epoch: int) -> int:
        return len(self.schedule(seed, epoch))

    @override
    def evaluation_batches(self, start: int = 0, step: int = 1) -> Iterator[tuple[Rows, TensorDict]]:
        """The tasks take turns, with one in each batch. Positions count through one task's data after another's."""
        plans = []
        offset = 0
        for task, dataset in self.datasets.items():
            sampler = PlainBatchSampler(self.scheduler.size_for(task), shuffle=self._shuffle).for_evaluation()
            with seeded(0):
                batches = [np.asarray(rows) for rows in sampler.get_batch_indices(dataset)]
            plans.append([_ScoredBatch(dataset, rows, rows + offset) for rows in batches])
            offset += len(dataset)
        return ((batch.positions, batch.dataset.gather(batch.rows)) for batch in in_turn(plans)[start::step])

    @override
    def iter_instances(self) -> Iterator[Instance]:
        return chain.from_iterable(self.datasets.values())

    @override
    def count_vocab_items(self, counter: TokenCounts) -> None:
        for dataset in self.datasets.values():
            dataset.count_vocab_items(counter)

    @override
    def index_with(self, vocab: Vocabulary) -> None:
        for dataset in self.datasets.values():
            dataset.index_with(vocab)

    @override
    def set_target_device(self, device: torch.device) -> None:
        self._device = device

    @override
    def num_instances(self) -> int:
        return sum(map(len, self.datasets.values()))

    @override
    def fingerprint(self, vocab: Vocabulary) -> Fingerprint:
        return Fingerprint.of(self.datasets.values())

    @override
    def caps(self) -> list[str]:
        settings = {"instances_per_epoch": self._instances_per_epoch, "drop_last": self.scheduler.drop_last}
        return [name for name, value in settings.items() if value]

    def __iter__(self) -> Iterator[TensorDict]:
        for batch in self.batches(self._own_seed, next(self._epochs)):
            yield batch if self._device is None else move_to_device(batch, self._device)

    def __len__(self) -> int:
        return self.num_batches(self._own_seed, 0)


def _rounded_to_total(exact: dict[str, float], total: int) -> dict[str, int]:
    """Rounds down, and gives what is left to those that lost the most."""
    counts = {task: math.floor(share) for task, share in exact.items()}
    left = total - sum(counts.values())
    by_loss = sorted(exact, key=lambda task: counts[task] - exact[task])
    for task in by_loss[:left]:
        counts[task] += 1
    return counts


def _unwrapped(reader: DatasetReader) -> MultiTaskDatasetReader:
    while isinstance(reader, ShareReader):
        reader = reader.reader
    if not isinstance(reader, MultiTaskDatasetReader):
        raise ConfigurationError("The multitask loader needs a dataset_reader of the type multitask.")
    return reader
