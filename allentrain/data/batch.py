"""Batches a few instances field by field. Loaders use `Dataset`, which gives the same tensors sooner."""

from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import Any

from allentrain.common.checks import DataError
from allentrain.data.fields.field import Field, batch_fields, longest_padding
from allentrain.data.instance import Instance
from allentrain.data.vocabulary import Vocabulary

TensorDict = dict[str, Any]
"""A batch as a model receives it: for each field's name, its padded tensors."""


class Batch(Iterable[Instance]):
    def __init__(self, instances: Iterable[Instance]) -> None:
        self.instances = list(instances)
        for instance in self.instances:
            check_same_fields(instance, self.instances[0].fields.keys())

    def index_instances(self, vocab: Vocabulary) -> None:
        for instance in self.instances:
            instance.index_fields(vocab)

    def get_padding_lengths(self) -> dict[str, dict[str, int]]:
        return {name: longest_padding(fields) for name, fields in self._fields_by_name().items()}

    def as_tensor_dict(
        self, padding_lengths: dict[str, dict[str, int]] | None = None, verbose: bool = False
    ) -> TensorDict:
        if verbose:
            self.print_statistics()
        given = padding_lengths or {}
        return {name: batch_fields(fields, given.get(name)) for name, fields in self._fields_by_name().items()}

    def _fields_by_name(self) -> dict[str, list[Field[Any]]]:
        return {name: [instance[name] for instance in self.instances] for name in self.instances[0]}

    def print_statistics(self) -> None:
        for name, fields in self._fields_by_name().items():
            lengths = [len(field) for field in fields]
            print(f"{name}: lengths from {min(lengths)} to {max(lengths)}, with a mean of {fmean(lengths):.1f}")

    def __iter__(self) -> Iterator[Instance]:
        return iter(self.instances)

    def __len__(self) -> int:
        return len(self.instances)


def check_same_fields(instance: Instance, names: Any) -> None:
    if instance.fields.keys() != names:
        found, expected = ", ".join(sorted(instance.fields)), ", ".join(sorted(names))
        raise DataError(f"this instance has the fields {found}, but the first has {expected}.", line=instance.line)


def allennlp_collate(instances: list[Instance]) -> TensorDict:
    """Batches instances that are already indexed."""
    return Batch(instances).as_tensor_dict()
