"""Several data sets as one."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, zip_longest
from typing import Any, Literal, Self

from typing_extensions import override

from allentrain.common.checks import ConfigurationError
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.fields import MetadataField
from allentrain.data.instance import Instance


@DatasetReader.register("interleaving")
class InterleavingDatasetReader(DatasetReader):
    """Reads an object of paths by the readers' names, and puts each instance's name in `dataset_field_name`."""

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
        paths = json.loads(file_path) if isinstance(file_path, str) and file_path.startswith("{") else file_path
        if not isinstance(paths, Mapping) or paths.keys() != self._readers.keys():
            raise ConfigurationError(f"The data path must be an object with the keys {', '.join(self._readers)}.")
        streams = [self._read_one(name, paths[name]) for name in self._readers]
        rounds = zip_longest(*streams) if self._scheme == "round_robin" else streams
        return (each for each in chain.from_iterable(rounds) if each is not None)

    def _read_one(self, name: str, path: Any) -> Iterator[Instance]:
        return (self._marked(each, name) for each in self._readers[name].read(path))

    def _marked(self, instance: Instance, name: str) -> Instance:
        instance.fields[self._field_name] = MetadataField(name)
        return instance

    def text_to_instance(self, dataset_key: str, *inputs: Any, **named_inputs: Any) -> Instance:
        return self._marked(self._readers[dataset_key].text_to_instance(*inputs, **named_inputs), dataset_key)

    @override
    def apply_token_indexers(self, instance: Instance) -> None:
        self._readers[instance[self._field_name].human_readable_repr()].apply_token_indexers(instance)

    @override
    def uncapped(self) -> Self:
        twin = super().uncapped()
        twin._readers = {name: reader.uncapped() for name, reader in self._readers.items()}
        return twin
