"""Any number of labels for a whole instance."""

from collections.abc import Sequence
from typing import Any, override

import torch

from allentrain.common.checks import ConfigurationError
from allentrain.data.fields.field import Field
from allentrain.data.vocabulary import TokenCounts, Vocabulary


class MultiLabelField(Field[torch.Tensor]):
    """Becomes a vector with a 1 for each of its labels. With `skip_indexing`, they are ids below `num_labels`.

    In data that is scored, the ids of labels that training lacks follow the vector.
    """

    __slots__ = ("_label_ids", "_label_namespace", "_num_labels", "_skip_indexing", "_unseen_ids", "labels")

    def __init__(
        self,
        labels: Sequence[str] | Sequence[int],
        label_namespace: str = "labels",
        skip_indexing: bool = False,
        num_labels: int | None = None,
    ) -> None:
        self.labels: Sequence[Any] = labels
        if not all(isinstance(label, int if skip_indexing else str) for label in labels):
            raise ConfigurationError(f"A MultiLabelField takes strings, or ints with skip_indexing, not {labels!r}.")
        if skip_indexing and (not num_labels or not set(labels) <= set(range(num_labels))):
            raise ConfigurationError("With skip_indexing, give a num_labels that is above every label.")
        self._label_namespace = label_namespace
        self._skip_indexing = skip_indexing
        self._num_labels = num_labels
        self._label_ids: list[Any] = list(self.labels) if skip_indexing else []
        self._unseen_ids: Sequence[int] = ()

    @override
    def count_vocab_items(self, counter: TokenCounts) -> None:
        if self._skip_indexing:
            return
        for label in self.labels:
            counter[self._label_namespace][label] += 1

    @override
    def index(self, vocab: Vocabulary) -> None:
        if not self._skip_indexing:
            ids = [vocab.get_label_index(label, self._label_namespace) for label in self.labels]
            self._label_ids = [label_id for label_id in ids if label_id >= 0]
            self._unseen_ids = tuple(label_id for label_id in ids if label_id < 0)
            self._num_labels = vocab.get_vocab_size(self._label_namespace)

    @override
    def get_padding_lengths(self) -> dict[str, int]:
        return {"num_unseen": len(self._unseen_ids)} if self._unseen_ids else {}

    @override
    def as_tensor(self, padding_lengths: dict[str, int]) -> torch.Tensor:
        vector = torch.zeros(self._num_labels or 0, dtype=torch.long)
        vector[self._label_ids] = 1
        if "num_unseen" not in padding_lengths:
            return vector
        padding = [0] * (padding_lengths["num_unseen"] - len(self._unseen_ids))
        return torch.cat([vector, torch.tensor([*self._unseen_ids, *padding])])

    @override
    def empty_field(self) -> "MultiLabelField":
        return MultiLabelField([], self._label_namespace, skip_indexing=True, num_labels=self._num_labels)

    @override
    def human_readable_repr(self) -> Sequence[str] | Sequence[int]:
        return self.labels
