"""The base class of dataset readers."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, Self

from allentrain.common import Registrable
from allentrain.common.checks import DataError, check_positive
from allentrain.common.file_utils import readable_again
from allentrain.data.dataset_readers.bad_records import without_bad_records
from allentrain.data.instance import Instance

Deferred = Callable[[], Instance]
_READ_BY_PREDICTORS = ("for_task", "text_to_instance", "text_key", "second_text_key", "reads_pairs", "unused_arguments")


class DistributedInfo(NamedTuple):
    world_size: int
    global_rank: int


class DatasetReader(Registrable):
    """Turns a file into instances.

    A subclass writes `_read`, and `text_to_instance` if its models are to predict from raw text.

    Args:
        max_instances: Reads only the first so many instances, for a quick trial.
        manual_distributed_sharding: Says that `_read` gives only this process's share of the data, by `shard_iterable`
            or `get_distributed_info`. Otherwise every process reads everything, and takes its own batches.
        manual_multiprocess_sharding: Does nothing. It is accepted for AllenNLP's configs.
    """

    for_task: str | None = None
    """The name of the `Task` whose instances it makes."""
    max_instances: int | None = None
    manual_distributed_sharding = False
    _distributed_info: DistributedInfo | None = None

    def __init__(
        self,
        max_instances: int | None = None,
        manual_distributed_sharding: bool = False,
        manual_multiprocess_sharding: bool = False,
        serialization_dir: str | None = None,
    ) -> None:
        self.manual_distributed_sharding = manual_distributed_sharding
        self.manual_multiprocess_sharding = manual_multiprocess_sharding
        check_positive(max_instances=max_instances)
        self.max_instances = max_instances
        self.serialization_dir = serialization_dir

    def read(self, file_path: Any) -> Iterator[Instance]:
        """The first `max_instances` instances, each with its token indexers."""
        for instance in islice(self._read(readable_again(file_path)), self.max_instances):
            self.apply_token_indexers(instance)
            yield instance

    def read_for_prediction(self, file_path: Any) -> Iterator[Instance | DataError]:
        """Every instance. A reader that can do without labels, and go on after a bad record, yields its error.

        A blank line or an empty row is a `BlankRecord`, which `without_blanks` leaves out.
        """
        for instance in self._read(readable_again(file_path)):
            self.apply_token_indexers(instance)
            yield instance

    def raw_texts(self, file_path: Any) -> Iterator[tuple[int, Any]] | None:
        """If it takes tokens and the data has only texts: each record with its line, for a predictor to split."""
        return None

    def deferred(self, file_path: Any) -> Iterator[Deferred]:
        """A function for each instance of `read`. A reader that can puts off the work until that is called."""
        return (partial(_itself, instance) for instance in self.read(file_path))

    def for_rank(self, rank: int, world_size: int) -> Self | None:
        """A reader of only that process's part of the data, if this one can leave the rest unopened."""
        if not self.manual_distributed_sharding:
            return None
        twin = copy(self)
        twin._distributed_info = DistributedInfo(world_size, rank)
        if self.max_instances:
            twin.max_instances = len(range(rank, self.max_instances, world_size))
        return twin

    def get_distributed_info(self) -> DistributedInfo | None:
        return self._distributed_info

    def get_worker_info(self) -> None:
        """Always `None`, as a reader never has to share its work out among workers itself."""

    def shard_iterable[T](self, iterable: Iterable[T]) -> Iterator[T]:
        """This process's share."""
        world_size, rank = self._distributed_info or (1, 0)
        return islice(iterable, rank, None, world_size)

    def uncapped(self) -> Self:
        """Without its own `max_instances`, or that of a reader inside it: a cap must not cut data that is scored."""
        twin = self.copied()
        for reader in twin.with_inner_readers():
            reader.max_instances = None
        return twin

    def copied(self) -> Self:
        """With copies of the readers inside it, so that their settings can be changed."""
        twin = copy(self)
        for name, value in vars(self).items():
            if _readers_in(value):
                setattr(twin, name, _copied(value))
        return twin

    def is_capped(self) -> bool:
        return any(reader.max_instances is not None for reader in self.with_inner_readers())

    def with_inner_readers(self) -> Iterator["DatasetReader"]:
        yield self
        for value in vars(self).values():
            for reader in _readers_in(value):
                yield from reader.with_inner_readers()

    def read_unlabelled(self, file_path: Any) -> Iterator[Instance]:
        """The instances of `read_for_prediction`, as examples: a bad record is refused or skipped."""
        skips = any(getattr(reader, "skip_bad_records", False) for reader in self.with_inner_readers())
        return without_bad_records(self.read_for_prediction(file_path), skips, file_path)

    def separate_parts(self, file_path: Any) -> list[Any]:
        """The parts of a data path that a loader reads one by one."""
        return [file_path]

    def _read(self, file_path: Any) -> Iterable[Instance]:
        raise NotImplementedError

    def text_to_instance(self, *inputs: Any, **named_inputs: Any) -> Instance:
        raise NotImplementedError

    def apply_token_indexers(self, instance: Instance) -> None:
        """Gives the instance's text fields their indexers, if `text_to_instance` did not."""


class ReaderWrapper(DatasetReader):
    """Arranges another reader's instances. To a predictor, it is that reader."""

    def __init__(self, reader: DatasetReader, /, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.reader = reader
        for name in _READ_BY_PREDICTORS:
            if hasattr(reader, name):
                setattr(self, name, getattr(reader, name))

    def apply_token_indexers(self, instance: Instance) -> None:
        self.reader.apply_token_indexers(instance)


def _readers_in(value: Any) -> list[DatasetReader]:
    """The reader that an attribute holds, or those of a list or a dict of nothing else."""
    if isinstance(value, DatasetReader):
        return [value]
    if type(value) not in (dict, list, tuple):
        return []
    items = value.values() if isinstance(value, dict) else value
    return list(items) if all(isinstance(item, DatasetReader) for item in items) else []


def _copied(readers: Any) -> Any:
    if isinstance(readers, DatasetReader):
        return readers.copied()
    if isinstance(readers, dict):
        return {name: reader.copied() for name, reader in readers.items()}
    return [reader.copied() for reader in readers]


def _itself(instance: Instance) -> Instance:
    return instance
