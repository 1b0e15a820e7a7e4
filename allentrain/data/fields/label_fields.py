"""A label for a whole instance, and labels for each position of a sequence."""

from collections.abc import Iterator, Sequence
from typing import Any, override

import torch

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data.fields.field import Field, SequenceField
from allentrain.data.vocabulary import TokenCounts, Vocabulary


class LabelField(Field[torch.Tensor]):
    """A string that is looked up in `label_namespace` or, with `skip_indexing`, the id itself."""

    __slots__ = ("_label_id", "_label_namespace", "_skip_indexing", "label")

    def __init__(self, label: str | int, label_namespace: str = "labels", skip_indexing: bool = False) -> None:
        if not isinstance(label, int if skip_indexing else str):
            raise ConfigurationError(f"A LabelField takes a string, or an int with skip_indexing=True, not {label!r}.")
        self.label: Any = label
        self._label_namespace = label_namespace
        self._skip_indexing = skip_indexing
        self._label_id = self.label if skip_indexing else None

    @override
    def count_vocab_items(self, counter: TokenCounts) -> None:
        if not self._skip_indexing:
            counter[self._label_namespace][self.label] += 1

    @override
    def index(self, vocab: Vocabulary) -> None:
        if not self._skip_indexing:
            self._label_id = vocab.get_label_index(self.label, self._label_namespace)

    @override
    def as_tensor(self, padding_lengths: dict[str, int]) -> torch.Tensor:
        return torch.tensor(self._label_id, dtype=torch.long)

    @override
    def empty_field(self) -> "LabelField":
        return LabelField(-1, self._label_namespace, skip_indexing=True)

    @override
    def human_readable_repr(self) -> str | int:
        return self.label

    def __repr__(self) -> str:
        return f"LabelField({self.label!r})"


class SequenceLabelField(Field[torch.Tensor]):
    """A label for each position of `sequence_field`: all strings, or all ids."""

    __slots__ = ("_indexed_labels", "_label_namespace", "_skip_indexing", "labels", "sequence_field")

    def __init__(
        self, labels: Sequence[str] | Sequence[int], sequence_field: SequenceField[Any], label_namespace: str = "labels"
    ) -> None:
        if len(labels) != sequence_field.sequence_length():
            raise DataError(f"there are {len(labels)} labels for {sequence_field.sequence_length()} tokens.")
        kinds = set(map(type, labels))
        self._skip_indexing = all(issubclass(kind, int) for kind in kinds)
        if not self._skip_indexing and not all(issubclass(kind, str) for kind in kinds):
            raise ConfigurationError(f"A SequenceLabelField takes all strings or all ints, not {labels!r}.")
        self.labels: Sequence[Any] = labels
        self.sequence_field = sequence_field
        self._label_namespace = label_namespace
        self._indexed_labels = self.labels if self._skip_indexing else []

    @override
    def count_vocab_items(self, counter: TokenCounts) -> None:
        if self._skip_indexing:
            return
        for label in self.labels:
            counter[self._label_namespace][label] += 1

    @override
    def index(self, vocab: Vocabulary) -> None:
        if not self._skip_indexing:
            self._indexed_labels = [vocab.get_label_index(label, self._label_namespace) for label in self.labels]

    @override
    def get_padding_lengths(self) -> dict[str, int]:
        return {"num_tokens": max(1, len(self.labels))}

    @override
    def as_tensor(self, padding_lengths: dict[str, int]) -> torch.Tensor:
        padding = [0] * (padding_lengths["num_tokens"] - len(self.labels))
        return torch.tensor([*self._indexed_labels, *padding], dtype=torch.long)

    @override
    def empty_field(self) -> "SequenceLabelField":
        empty: Any = self.sequence_field.empty_field()
        return SequenceLabelField([0] * empty.sequence_length(), empty, self._label_namespace)

    @override
    def human_readable_repr(self) -> Sequence[str] | Sequence[int]:
        return self.labels

    def __iter__(self) -> Iterator[Any]:
        return iter(self.labels)

    def __getitem__(self, index: int) -> Any:
        return self.labels[index]

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        return f"SequenceLabelField({self.labels!r})"
