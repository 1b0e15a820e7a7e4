"""One example."""

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from allentrain.data.fields import Field
from allentrain.data.vocabulary import TokenCounts, Vocabulary


class Instance(Mapping[str, Field[Any]]):
    """Named fields. The names are those of the arguments of the model's `forward`."""

    __slots__ = ("fields", "file", "id", "indexed", "line", "origin")

    def __init__(self, fields: MutableMapping[str, Field[Any]]) -> None:
        self.fields = fields
        self.indexed = False
        # Where its record starts, if the reader knows.
        self.file: Any = None
        self.line: int | None = None
        # A reader that makes several instances of one text sets this to that text, and `validation_split` keeps them
        # together.
        self.origin: object = None
        self.id: Any = None  # Its record's, if it was read for prediction.

    def add_field(self, field_name: str, field: Field[Any], vocab: Vocabulary | None = None) -> None:
        self.fields[field_name] = field
        if self.indexed and vocab is not None:
            field.index(vocab)
        else:
            self.indexed = False

    def count_vocab_items(self, counter: TokenCounts) -> None:
        for field in self.fields.values():
            field.count_vocab_items(counter)

    def index_fields(self, vocab: Vocabulary) -> None:
        for field in self.fields.values():
            field.index(vocab)
        self.indexed = True

    def get_padding_lengths(self) -> dict[str, dict[str, int]]:
        return {name: field.get_padding_lengths() for name, field in self.fields.items()}

    def as_tensor_dict(self, padding_lengths: dict[str, dict[str, int]] | None = None) -> dict[str, Any]:
        lengths = padding_lengths or self.get_padding_lengths()
        return {name: field.as_tensor(lengths[name]) for name, field in self.fields.items()}

    def duplicate(self) -> "Instance":
        twin = Instance({name: field.duplicate() for name, field in self.fields.items()})
        twin.indexed = self.indexed
        twin.file = self.file
        twin.line = self.line
        twin.origin = self.origin
        twin.id = self.id
        return twin

    def human_readable_dict(self) -> dict[str, Any]:
        return {name: field.human_readable_repr() for name, field in self.fields.items()}

    def __getitem__(self, name: str) -> Field[Any]:
        return self.fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def __repr__(self) -> str:
        return f"Instance({dict(self.fields)!r})"
