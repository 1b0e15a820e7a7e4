"""Anything that should reach the model as it is."""

from collections.abc import Iterator
from typing import Any, override

from allentrain.data.fields.field import Field


class MetadataField(Field[Any]):
    """A batch of these is a plain list."""

    __slots__ = ("metadata",)

    def __init__(self, metadata: Any) -> None:
        self.metadata = metadata

    @override
    def as_tensor(self, padding_lengths: dict[str, int]) -> Any:
        return self.metadata

    @override
    def batch_tensors(self, tensor_list: list[Any]) -> Any:
        return tensor_list

    @override
    def empty_field(self) -> "MetadataField":
        return MetadataField(None)

    @override
    def human_readable_repr(self) -> Any:
        return self.metadata

    def __getitem__(self, key: Any) -> Any:
        return self.metadata[key]

    def __len__(self) -> int:
        return 1

    def get(self, key: Any, default: Any = None) -> Any:
        return self.metadata.get(key, default)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.metadata)

    def __repr__(self) -> str:
        return f"MetadataField({self.metadata!r})"


class FlagField(MetadataField):
    """A value that all the instances of a batch share, and that the model gets once."""

    __slots__ = ()

    def __init__(self, flag_value: Any) -> None:
        super().__init__(flag_value)

    @property
    def flag_value(self) -> Any:
        return self.metadata

    @override
    def batch_tensors(self, tensor_list: list[Any]) -> Any:
        if any(value != tensor_list[0] for value in tensor_list):
            raise ValueError("The instances of one batch have different values in a FlagField.")
        return tensor_list[0]

    @override
    def empty_field(self) -> "FlagField":
        return self
