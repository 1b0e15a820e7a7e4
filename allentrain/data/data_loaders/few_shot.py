"""Loaders of small tasks, for training a model to adapt quickly."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count, islice
from typing import Any, NamedTuple, override

import numpy as np
import torch

from allentrain.common.checks import ConfigurationError, DataError, check_positive
from allentrain.common.util import derive_seed
from allentrain.data.batch import TensorDict
from allentrain.data.data_loaders import DataLoader
from allentrain.data.dataset import Dataset
from allentrain.data.dataset_readers import DatasetReader
from allentrain.data.fields import LabelField
from allentrain.data.fingerprint import Fingerprint
from allentrain.data.instance import Instance
from allentrain.data.ragged import Ints, Rows, in_batches
from allentrain.data.vocabulary import TokenCounts, Vocabulary


@dataclass
class FewShotTask(DataLoader):
    """Rows to adapt on, and other rows to be scored on. As a loader, it gives the second kind."""

    support: Ints
    query: Ints
    gather: Callable[[Ints], TensorDict]
    batch_size: int
    seed: int

    def support_batches(self, start: int = 0, step: int = 1) -> Iterator[TensorDict]:
        """Batches `[start::step]` of pass after shuffled pass, without end."""
        random = np.random.default_rng(self.seed)
        plan = (rows for _ in count() for rows in in_batches(random.permutation(self.support), self.batch_size))
        return map(self.gather, islice(plan, start, None, step))

    @override
    def evaluation_batches(self, start: int = 0, step: int = 1) -> Iterator[tuple[Rows, TensorDict]]:
        return ((rows, self.gather(rows)) for rows in in_batches(self.query, self.batch_size)[start::step])


class Draw(NamedTuple):
    """A task's rows, in named groups that each give their own shots, and the function that batches them."""

    groups: dict[str, Ints]
    gather: Callable[[Ints], TensorDict]


class TaskLoader(DataLoader):
    """Draws each task from a seed and a position. The tasks that are scored never change.

    Args:
        batch_size: How many of a task's instances a batch has.
        shots: How many instances the model adapts on before a task is scored. With `episodes`, that is for each label.
        train_shots: How many instances a training task has, counted as `shots` are. By default, all that there are.
        queries: How many of the remaining instances a task is scored on, counted as `shots` are. By default, all of
            them.
        tasks_per_epoch: How many training tasks are drawn in an epoch.
        validation_tasks: How many tasks are scored. With `tasks`, it is rounded up so that each file is scored equally
            often.
    """

    def __init__(
        self,
        reader: DatasetReader,
        data_path: Any,
        *,
        batch_size: int,
        shots: int = 5,
        train_shots: int | None = None,
        queries: int | None = None,
        tasks_per_epoch: int = 100,
        validation_tasks: int = 20,
    ) -> None:
        check_positive(batch_size=batch_size, shots=shots, train_shots=train_shots, queries=queries)
        check_positive(tasks_per_epoch=tasks_per_epoch, validation_tasks=validation_tasks)
        self.reader = reader
        self.data_path = data_path
        self.tasks_per_epoch = tasks_per_epoch
        self._batch_size = batch_size
        self._validation_tasks = validation_tasks
        self._shots = shots
        self._train_shots = train_shots
        self._queries = queries

    @property
    def _datasets(self) -> Mapping[str, Dataset]:
        raise NotImplementedError

    def _draw(self, random: np.random.Generator, turn: int) -> Draw:
        """`turn` is a scored task's number, or a random one in training."""
        raise NotImplementedError

    def training_task(self, seed: int, epoch: int, number: int) -> FewShotTask:
        random = np.random.default_rng(derive_seed(seed, epoch, number))
        groups, gather = self._draw(random, int(random.integers(2**32)))
        support = np.concatenate([random.permutation(rows)[: self._train_shots] for rows in groups.values()])
        return FewShotTask(support, support[:0], gather, self._batch_size, int(random.integers(2**32)))

    def scored_tasks(self) -> Iterator[FewShotTask]:
        for number in range(self._validation_tasks):
            random = np.random.default_rng(number)
            groups, gather = self._draw(random, number)
            for name, rows in groups.items():
                self._check_can_be_scored(name, len(rows))
            parts = [np.split(random.permutation(rows), [self._shots]) for rows in groups.values()]
            support = np.concatenate([shots for shots, _ in parts])
            query = np.concatenate([rest[: self._queries] for _, rest in parts])
            yield FewShotTask(support, query, gather, self._batch_size, number)

    def _check_can_be_scored(self, name: str, size: int) -> None:
        if size <= self._shots:
            raise DataError(f"{name} has {size} instances, which leaves none to score after {self._shots} shots.")

    @override
    def batches(self, seed: int, epoch: int, start: int = 0, step: int = 1) -> Iterator[TensorDict]:
        """One batch of each task, so that any other trainer does joint training."""
        numbers = range(start, self.tasks_per_epoch, step)
        return (next(self.training_task(seed, epoch, number).support_batches()) for number in numbers)

    @override
    def iter_instances(self) -> Iterator[Instance]:
        return (instance for dataset in self._datasets.values() for instance in dataset)

    @override
    def count_vocab_items(self, counter: TokenCounts) -> None:
        for dataset in self._datasets.values():
            dataset.count_vocab_items(counter)

    @override
    def index_with(self, vocab: Vocabulary) -> None:
        for dataset in self._datasets.values():
            dataset.index_with(vocab)

    @override
    def fingerprint(self, vocab: Vocabulary) -> Fingerprint:
        return Fingerprint.of(self._datasets.values())

    def __iter__(self) -> Iterator[TensorDict]:
        return (batch for task in self.scored_tasks() for _, batch in task.evaluation_batches())

    def __len__(self) -> int:
        return self.tasks_per_epoch


@DataLoader.register("tasks")
class FileTaskLoader(TaskLoader):
    """Each file is a task, for any reader and model. The data path is a file, or an object of names and files."""

    @cached_property
    def _datasets(self) -> Mapping[str, Dataset]:
        paths = self.data_path.values() if isinstance(self.data_path, Mapping) else [self.data_path]
        datasets = {str(path): Dataset(partial(self.reader.read, path), path) for path in paths}
        if not datasets:
            raise ConfigurationError("The data path names no task.")
        for path, dataset in datasets.items():
            if not dataset:
                raise DataError("there are no instances in it.", path)
        return datasets

    @override
    def _draw(self, random: np.random.Generator, turn: int) -> Draw:
        path, dataset = list(self._datasets.items())[turn % len(self._datasets)]
        return Draw({path: np.arange(len(dataset))}, dataset.gather)

    @override
    def scored_tasks(self) -> Iterator[FewShotTask]:
        """Whole rounds of the files, so that each counts the same."""
        self._validation_tasks += -self._validation_tasks % len(self._datasets)
        return super().scored_tasks()


class _Labelled(NamedTuple):
    dataset: Dataset
    """The instances, without their labels."""
    rows_by_label: Mapping[str, Ints]
    """Each label is named as an error would name it."""
    namespace: str


@DataLoader.register("episodes")
class EpisodeLoader(TaskLoader):
    """A task is to tell a few of a file's labels apart, and shots are counted for each label.

    The model sees the labels as `way_0`, `way_1` and so on, in an order that is new for each task.

    Args:
        ways: How many labels are drawn for each task.
    """

    def __init__(self, reader: DatasetReader, data_path: Any, *, ways: int = 5, **kwargs: Any) -> None:
        super().__init__(reader, data_path, **kwargs)
        if ways < 2:
            raise ConfigurationError(f"ways must be at least 2, not {ways}.")
        self._ways = ways

    @cached_property
    def _labelled(self) -> _Labelled:
        instances = list(self.reader.read(self.data_path))
        rows = defaultdict(list)
        for row, instance in enumerate(instances):
            label = instance.fields.pop("label", None)
            if not isinstance(label, LabelField):
                raise ConfigurationError("Episodes need a label for each instance. The tasks loader takes any data.")
            rows[f"the label {label.label!r} of {self.data_path}"].append(row)
            namespace = label._label_namespace
        if len(rows) < self._ways:
            raise DataError(f"it has {len(rows)} labels, which is too few for {self._ways} ways.", self.data_path)
        rows_by_label = {name: np.array(rows[name]) for name in rows}
        return _Labelled(Dataset(lambda: instances, self.data_path), rows_by_label, namespace)

    @property
    def _datasets(self) -> Mapping[str, Dataset]:
        return {self.data_path: self._labelled.dataset}

    @override
    def count_vocab_items(self, counter: TokenCounts) -> None:
        super().count_vocab_items(counter)
        for way in range(self._ways):
            counter[self._labelled.namespace][f"way_{way}"] += 1

    @override
    def _draw(self, random: np.random.Generator, turn: int) -> Draw:
        dataset = self._labelled.dataset
        all_groups = list(self._labelled.rows_by_label.items())
        chosen = random.choice(len(all_groups), self._ways, replace=False)
        groups = dict(all_groups[number] for number in chosen)
        ways = np.zeros(len(dataset), np.int64)
        for way, rows in enumerate(groups.values()):
            ways[rows] = way
        return Draw(groups, lambda rows: dataset.gather(rows) | {"label": torch.from_numpy(ways[rows])})

    @override
    def scored_tasks(self) -> Iterator[FewShotTask]:
        for name, rows in self._labelled.rows_by_label.items():  # Now, and not only once the label happens to be drawn.
            self._check_can_be_scored(name, len(rows))
        return super().scored_tasks()
