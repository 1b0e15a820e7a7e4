"""Readers that mark each instance with its task."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from itertools import chain
from typing import Annotated, Any, Self, override

from allentrain.common import Lazy, Supplies
from allentrain.common.checks import ConfigurationError, DataError, suggest
from allentrain.common.config import defaults
from allentrain.common.config.lazy import built
from allentrain.data.dataset_readers import DatasetReader
from allentrain.data.fields import MetadataField
from allentrain.data.instance import Instance
from allentrain.data.multitask.batches import TASK_KEY


def own_namespace(name: str) -> str:
    """Where a task's or a head's labels are kept, unless the config says otherwise."""
    return f"{name}_labels"


def task_of(instance: Instance) -> str | None:
    field = instance.fields.get(TASK_KEY)
    return field.metadata if isinstance(field, MetadataField) else None


@DatasetReader.register("multitask_shim")
class MultiTaskDatasetReaderShim(DatasetReader):
    """Marks another reader's instances as one task's, in the field `task`.

    Args:
        inner: The reader whose instances are marked.
        head: The task's name, which tells the model which of its heads an instance is for.
    """

    def __init__(self, inner: DatasetReader, head: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.inner = inner
        self.head = head
        self._field = MetadataField(head)

    @override
    def _read(self, file_path: Any) -> Iterable[Instance]:
        return map(self.marked, self.inner.read(file_path))

    @override
    def read_for_prediction(self, file_path: Any) -> Iterator[Instance | DataError]:
        for result in self.inner.read_for_prediction(file_path):
            yield result if isinstance(result, DataError) else self.marked(result)

    def text_to_instance(self, *inputs: Any, **named_inputs: Any) -> Instance:
        return self.marked(self.inner.text_to_instance(*inputs, **named_inputs))

    @override
    def apply_token_indexers(self, instance: Instance) -> None:
        self.inner.apply_token_indexers(instance)

    def marked(self, instance: Instance) -> Instance:
        instance.fields[TASK_KEY] = self._field
        return instance


@DatasetReader.register("multitask")
class MultiTaskDatasetReader(DatasetReader):
    """Reads the data of several tasks. The data path is an object of paths by task.

    Args:
        readers: A reader for each task, by name. One whose `label_namespace` is not set is given `TASK_labels`.
    """

    def __init__(self, readers: Mapping[str, Annotated[Lazy[DatasetReader], Supplies()] | DatasetReader]) -> None:
        super().__init__()
        if not readers:
            raise ConfigurationError("readers must name at least one task.")
        is_own = defaults.current()["label_namespace_for_each_task"]
        self.readers: dict[str, MultiTaskDatasetReaderShim] = {}
        for task, reader in readers.items():
            namespace = own_namespace(task) if is_own else "labels"
            self.readers[task] = MultiTaskDatasetReaderShim(built(reader, label_namespace=namespace), task)

    @override
    def read(self, file_path: Any, *, force_task: str | None = None) -> Iterator[Instance]:
        """With `force_task`, or only one task, a plain path will do."""
        paths = self.paths_by_task(file_path if force_task is None else {force_task: file_path})
        return chain.from_iterable(self.readers[task].read(path) for task, path in paths.items())

    @override
    def read_for_prediction(self, file_path: Any) -> Iterator[Instance | DataError]:
        paths = self.paths_by_task(file_path)
        return chain.from_iterable(self.readers[task].read_for_prediction(path) for task, path in paths.items())

    def paths_by_task(self, file_path: Any) -> Mapping[str, Any]:
        if not isinstance(file_path, Mapping):
            if len(self.readers) > 1:
                example = ", ".join(f'"{task}": "FILE"' for task in self.readers)
                raise ConfigurationError(
                    f"It is not clear which task {file_path} is for. Give paths by task, as {{{example}}}.\n"
                    "For evaluate and predict, --multitask-head also chooses one."
                )
            return dict.fromkeys(self.readers, file_path)
        if not file_path:
            raise ConfigurationError(f"Give a path for at least one of the tasks ({', '.join(self.readers)}).")
        for task in file_path:
            if task not in self.readers:
                hint = suggest(task, self.readers, "tasks")
                raise ConfigurationError(f"There is a path for {task!r}, but no reader.\n{hint}")
        return file_path

    @override
    def apply_token_indexers(self, instance: Instance) -> None:
        task = task_of(instance)
        if task is not None:
            self.readers[task].apply_token_indexers(instance)

    @override
    def separate_parts(self, file_path: Any) -> list[Any]:
        return [{task: path} for task, path in self.paths_by_task(file_path).items()]

    def only(self, tasks: Iterable[str]) -> Self:
        """This reader without the other tasks."""
        twin = copy(self)
        twin.readers = {task: self.readers[task] for task in tasks if task in self.readers}
        return twin
