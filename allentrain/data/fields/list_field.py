"""A varying number of fields of one kind."""

from collections.abc import Iterator, Sequence
from typing import Any, override

from allentrain.common.checks import ConfigurationError
from allentrain.data.fields.field import Field, SequenceField, batch_fields, longest_padding
from allentrain.data.vocabulary import TokenCounts, Vocabulary

_INNER = "list_"


class ListField(SequenceField[Any]):
    """Adds a dimension to its fields' tensors. Short lists are padded with empty fields."""

    __slots__ = ("field_list",)

    def __init__(self, field_list: Sequence[Field[Any]]) -> None:
        if len(set(map(type, field_list))) != 1:
            raise ConfigurationError("A ListField needs at least one field, and all of one class.")
        self.field_list = field_list

    @override
    def count_vocab_items(self, counter: TokenCounts) -> None:
        for field in self.field_list:
            field.count_vocab_items(counter)

    @override
    def index(self, vocab: Vocabulary) -> None:
        for field in self.field_list:
            field.index(vocab)

    @override
    def get_padding_lengths(self) -> dict[str, int]:
        inner = {_INNER + name: max(1, length) for name, length in longest_padding(self.field_list).items()}
        return {"num_fields": len(self.field_list), **inner}

    @override
    def as_tensor(self, padding_lengths: dict[str, int]) -> Any:
        missing = padding_lengths["num_fields"] - len(self.field_list)
        fields = [*self.field_list, *(self.field_list[0].empty_field() for _ in range(missing))]
        inner = {name.removeprefix(_INNER): size for name, size in padding_lengths.items() if name.startswith(_INNER)}
        return batch_fields(fields, inner)

    @override
    def batch_tensors(self, tensor_list: list[Any]) -> Any:
        return self.field_list[0].batch_tensors(tensor_list)

    @override
    def empty_field(self) -> "ListField":
        return ListField([self.field_list[0].empty_field()])

    @override
    def sequence_length(self) -> int:
        return len(self.field_list)

    @override
    def human_readable_repr(self) -> list[Any]:
        return [field.human_readable_repr() for field in self.field_list]

    def __iter__(self) -> Iterator[Field[Any]]:
        return iter(self.field_list)

    def __getitem__(self, index: int) -> Field[Any]:
        return self.field_list[index]

    def __repr__(self) -> str:
        return f"ListField({self.field_list!r})"
