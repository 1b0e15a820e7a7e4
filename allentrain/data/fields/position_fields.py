"""Fields that point into a sequence."""

from collections.abc import Sequence
from typing import Any, override

import torch

from allentrain.common.checks import ConfigurationError
from allentrain.data.fields.field import Field, SequenceField
from allentrain.data.vocabulary import TokenCounts, Vocabulary


class IndexField(Field[torch.Tensor]):
    """One position, as a tensor of one number. An empty one is -1."""

    def __init__(self, index: int, sequence_field: SequenceField[Any]) -> None:
        if not isinstance(index, int):
            raise ConfigurationError(f"An IndexField takes an int, not {index!r}.")
        self.sequence_index = index
        self.sequence_field = sequence_field

    @override
    def as_tensor(self, padding_lengths: dict[str, int]) -> torch.Tensor:
        return torch.tensor([self.sequence_index])

    @override
    def empty_field(self) -> "IndexField":
        return IndexField(-1, self.sequence_field)

    @override
    def human_readable_repr(self) -> int:
        return self.sequence_index

    def __eq__(self, other: object) -> bool:
        return self.sequence_index == getattr(other, "sequence_index", other)


class SpanField(Field[torch.Tensor]):
    """The first and the last position of a span. An empty one is (-1, -1)."""

    def __init__(self, span_start: int, span_end: int, sequence_field: SequenceField[Any]) -> None:
        if not isinstance(span_start, int) or not isinstance(span_end, int):
            raise TypeError(f"A SpanField takes two ints, not {span_start!r} and {span_end!r}.")
        if not span_start <= span_end < sequence_field.sequence_length():
            raise ValueError(f"({span_start}, {span_end}) is no span of {sequence_field.sequence_length()} tokens.")
        self.span_start = span_start
        self.span_end = span_end
        self.sequence_field = sequence_field

    @override
    def as_tensor(self, padding_lengths: dict[str, int]) -> torch.Tensor:
        return torch.tensor([self.span_start, self.span_end])

    @override
    def empty_field(self) -> "SpanField":
        return SpanField(-1, -1, self.sequence_field)

    @override
    def human_readable_repr(self) -> tuple[int, int]:
        return self.span_start, self.span_end

    def __eq__(self, other: object) -> bool:
        return self.human_readable_repr() == (other.human_readable_repr() if isinstance(other, SpanField) else other)

    def __len__(self) -> int:
        return 2


class AdjacencyField(Field[torch.Tensor]):
    """A square matrix with each edge's label id, or 1 if there are no labels, and `padding_value` elsewhere."""

    def __init__(
        self,
        indices: Sequence[tuple[int, int]],
        sequence_field: SequenceField[Any],
        labels: Sequence[str] | None = None,
        label_namespace: str = "labels",
        padding_value: int = -1,
    ) -> None:
        length = sequence_field.sequence_length()
        if len(set(indices)) < len(indices) or not all(0 <= end < length for edge in indices for end in edge):
            raise ConfigurationError(f"The edges must be distinct pairs of positions below {length}.")
        if labels is not None and len(labels) != len(indices):
            raise ConfigurationError(f"There are {len(labels)} labels for {len(indices)} edges.")
        self.indices = indices
        self.labels = labels
        self.sequence_field = sequence_field
        self._label_namespace = label_namespace
        self._padding_value = padding_value
        self._indexed_labels = [1] * len(indices)

    @override
    def count_vocab_items(self, counter: TokenCounts) -> None:
        for label in self.labels or ():
            counter[self._label_namespace][label] += 1

    @override
    def index(self, vocab: Vocabulary) -> None:
        if self.labels is not None:
            self._indexed_labels = [vocab.get_token_index(label, self._label_namespace) for label in self.labels]

    @override
    def get_padding_lengths(self) -> dict[str, int]:
        return {"num_tokens": self.sequence_field.sequence_length()}

    @override
    def as_tensor(self, padding_lengths: dict[str, int]) -> torch.Tensor:
        matrix = torch.full([padding_lengths["num_tokens"]] * 2, float(self._padding_value))
        for edge, label in zip(self.indices, self._indexed_labels, strict=True):
            matrix[edge] = label
        return matrix

    @override
    def empty_field(self) -> "AdjacencyField":
        empty: Any = self.sequence_field.empty_field()
        return AdjacencyField([], empty, padding_value=self._padding_value)

    @override
    def human_readable_repr(self) -> dict[str, Any]:
        if self.labels is None:
            return {"indices": self.indices}
        return {"indices": self.indices, "labels": self.labels}
