"""Several data sets as one."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, zip_longest
from typing import Any, Literal, override

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.fields import MetadataField
from allentrain.data.instance import Instance


@DatasetReader.register("interleaving")
class InterleavingDatasetReader(DatasetReader):
    """Reads several data sets as one. The data path is an object with a path for each reader's name.

    Args:
        readers: A reader for each data set, by name.
        dataset_field_name: The field in which each instance gets the name of its data set.
        scheme: `round_robin` takes an instance of each data set in turn, and `all_at_once` takes one whole set after
            another.
    """

    def __init__(
        self,
        readers: dict[str, DatasetReader],
        dataset_field_name: str = "dataset",
        scheme: Literal["round_robin", "all_at_once"] = "round_robin",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._readers = readers
        self._field_name = dataset_field_name
        self._scheme = scheme

    @override
    def _read(self, file_path: Any) -> Iterable[Instance]:
        paths = self._paths(file_path)
        return self._interleaved(
            [self._all_marked(name, reader.read(paths[name])) for name, reader in self._readers.items()]
        )

    @override
    def read_for_prediction(self, file_path: Any) -> Iterator[Instance | DataError]:
        paths = self._paths(file_path)
        return self._interleaved(
            [self._all_marked(name, reader.read_for_prediction(paths[name])) for name, reader in self._readers.items()]
        )

    def _paths(self, file_path: Any) -> Mapping[str, Any]:
        paths = json.loads(file_path) if isinstance(file_path, str) and file_path.startswith("{") else file_path
        if not isinstance(paths, Mapping) or paths.keys() != self._readers.keys():
            raise ConfigurationError(f"The data path must be an object with the keys {', '.join(self._readers)}.")
        return paths

    def _interleaved[T](self, streams: list[Iterator[T]]) -> Iterator[T]:
        rounds = zip_longest(*streams) if self._scheme == "round_robin" else streams
        return (result for result in chain.from_iterable(rounds) if result is not None)

    def _all_marked[T](self, name: str, results: Iterable[T]) -> Iterator[T]:
        for result in results:
            if isinstance(result, Instance):
                self._marked(result, name)
            yield result

    def _marked(self, instance: Instance, name: str) -> Instance:
        instance.fields[self._field_name] = MetadataField(name)
        return instance

    def text_to_instance(self, dataset_key: str, *inputs: Any, **named_inputs: Any) -> Instance:
        return self._marked(self._readers[dataset_key].text_to_instance(*inputs, **named_inputs), dataset_key)

    @override
    def apply_token_indexers(self, instance: Instance) -> None:
        self._readers[instance[self._field_name].human_readable_repr()].apply_token_indexers(instance)
