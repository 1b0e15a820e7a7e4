"""Anything that should reach the model as it is."""

from collections.abc import Iterator
from typing import Any

from overrides import override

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
    def batch_tensors(self, tensor_list: list[Any]) -> list[Any]:
        return tensor_list

    @override
    def empty_field(self) -> "MetadataField":
        return MetadataField(None)

    @override
    def human_readable_repr(self) -> Any:
        return self.metadata

    def __getitem__(self, key: Any) -> Any:
        return self.metadata[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.metadata)

    def __repr__(self) -> str:
        return f"MetadataField({self.metadata!r})"
