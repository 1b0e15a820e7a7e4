"""The base classes of fields."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any, Generic, Self, TypeVar

import torch

from allentrain.data.vocabulary import TokenCounts, Vocabulary

DataArray = TypeVar("DataArray")


class Field(Generic[DataArray]):  # noqa: UP046 (users import DataArray)
    """One input of a model, for one instance. Only `as_tensor` must be written."""

    __slots__ = ()

    def count_vocab_items(self, counter: TokenCounts) -> None:
        """Counts the strings that need ids."""

    def index(self, vocab: Vocabulary) -> None:
        """Looks up those ids."""

    def get_padding_lengths(self) -> dict[str, int]:
        """The sizes that vary. `as_tensor` is given the largest of each in the batch."""
        return {}

    def as_tensor(self, padding_lengths: dict[str, int]) -> DataArray:
        raise NotImplementedError

    def batch_tensors(self, tensor_list: list[DataArray]) -> Any:
        return torch.stack(tensor_list)  # type: ignore[arg-type]

    def empty_field(self) -> "Field[DataArray]":
        """What pads a `ListField` of these."""
        raise NotImplementedError

    def human_readable_repr(self) -> Any:
        raise NotImplementedError

    def duplicate(self) -> Self:
        return deepcopy(self)

    def rough_length(self) -> int:
        """For putting instances of similar length in one batch. It is 0 for what needs no padding."""
        return 0

    def __len__(self) -> int:
        """The size that batch samplers sort by."""
        return max([1, *self.get_padding_lengths().values()])


class SequenceField(Field[DataArray]):
    """A field with positions that other fields can refer to."""

    __slots__ = ()

    def sequence_length(self) -> int:
        raise NotImplementedError

    def rough_length(self) -> int:
        return len(self)

    def __len__(self) -> int:
        return self.sequence_length()


def longest_padding(fields: Iterable[Field[Any]]) -> dict[str, int]:
    longest: dict[str, int] = {}
    for field in fields:
        for name, length in field.get_padding_lengths().items():
            longest[name] = max(length, longest.get(name, 0))
    return longest


def batch_fields(fields: Sequence[Field[Any]], padding_lengths: dict[str, int] | None = None) -> Any:
    """The general way to batch: pad each indexed field, and stack them."""
    lengths = longest_padding(fields) | (padding_lengths or {})
    return fields[0].batch_tensors([field.as_tensor(lengths) for field in fields])
