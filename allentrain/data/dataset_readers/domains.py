"""Labelled text of one domain, side by side with unlabelled text of another."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import cycle, islice
from typing import Any, override

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data.dataset_readers.dataset_reader import DatasetReader, ReaderWrapper
from allentrain.data.instance import Instance
from allentrain.data.task import Task

TARGET_PREFIX = "target_"


@DatasetReader.register("two_domains")
class TwoDomainsReader(ReaderWrapper):
    """Given the paths `{"source": ..., "target": ...}`, adds a target text to each instance, as `target_tokens`.

    The shorter file is repeated, and the target's labels are not read. Given one path, it is simply `reader`.

    Args:
        reader: Reads the labelled source file.
        target_reader: Reads the target file, if its format is not the source's.
    """

    def __init__(self, reader: DatasetReader, target_reader: DatasetReader | None = None, **kwargs: Any) -> None:
        super().__init__(reader, **kwargs)
        self._target_reader = target_reader or reader

    @override
    def _read(self, file_path: Any) -> Iterable[Instance]:
        if not isinstance(file_path, Mapping):
            return self.reader.read(file_path)
        if file_path.keys() != {"source", "target"}:
            raise ConfigurationError(f"The data path must have the keys source and target, not {', '.join(file_path)}.")
        sources = _all_of(self.reader.read(file_path["source"]), file_path["source"])
        targets = _all_of(self._target_reader.read_unlabelled(file_path["target"]), file_path["target"])
        pairs = zip(cycle(sources), cycle(targets))
        task = Task.of(self.reader)
        return (_joined(source, target, task) for source, target in islice(pairs, max(len(sources), len(targets))))

    @override
    def read_for_prediction(self, file_path: Any) -> Iterator[Instance | DataError]:
        return self.reader.read_for_prediction(file_path)


def _all_of(results: Iterable[Instance], path: Any) -> list[Instance]:
    instances = list(results)
    if not instances:
        raise DataError("there are no instances in it.", path)
    return instances


def _joined(source: Instance, target: Instance, task: Task) -> Instance:
    joined = Instance(dict(source.fields) | {TARGET_PREFIX + name: field for name, field in target.fields.items()})
    joined.line = source.line
    joined.origin = task.origin_of(source)
    return joined
