"""Texts whose ids come from somewhere other than a token indexer."""

from collections.abc import Sequence
from typing import Any, override

import torch
from torch import Tensor

from allentrain.common.util import pad_sequence_to_length
from allentrain.data.fields.field import Field, SequenceField
from allentrain.data.tokenizers import Token
from allentrain.data.vocabulary import Vocabulary

Ids = Tensor | Sequence[int]


class NamespaceSwappingField(Field[Tensor]):
    """The ids that tokens have in another namespace, to which it adds nothing. Copy mechanisms need these."""

    def __init__(self, source_tokens: Sequence[Token], target_namespace: str) -> None:
        self._source_tokens = source_tokens
        self._target_namespace = target_namespace
        self._ids: list[int] = []

    @override
    def index(self, vocab: Vocabulary) -> None:
        words = (token.ensure_text() for token in self._source_tokens)
        self._ids = [vocab.get_token_index(word, self._target_namespace) for word in words]

    @override
    def get_padding_lengths(self) -> dict[str, int]:
        return {"num_tokens": len(self._source_tokens)}

    @override
    def as_tensor(self, padding_lengths: dict[str, int]) -> Tensor:
        return torch.tensor(pad_sequence_to_length(self._ids, padding_lengths["num_tokens"]), dtype=torch.long)

    @override
    def empty_field(self) -> "NamespaceSwappingField":
        return NamespaceSwappingField([], self._target_namespace)

    @override
    def human_readable_repr(self) -> dict[str, Any]:
        return {"source_tokens": list(map(str, self._source_tokens)), "target_namespace": self._target_namespace}


class TransformerTextField(SequenceField[dict[str, Tensor]]):
    """What one of transformers' tokenizers gives for a text. A batch of these is its model's arguments."""

    def __init__(
        self,
        input_ids: Ids,
        token_type_ids: Ids | None = None,
        attention_mask: Ids | None = None,
        special_tokens_mask: Ids | None = None,
        offsets_mapping: Any = None,
        padding_token_id: int = 0,
    ) -> None:
        self.input_ids = input_ids
        self.token_type_ids = token_type_ids
        self.attention_mask = [1] * len(input_ids) if attention_mask is None else attention_mask
        self.special_tokens_mask = special_tokens_mask
        self.offsets_mapping = offsets_mapping
        self.padding_token_id = padding_token_id

    def _parts(self) -> dict[str, Tensor]:
        return {
            name: torch.as_tensor(values, dtype=torch.bool if name.endswith("mask") else torch.long)
            for name, values in vars(self).items()
            if values is not None and name != "padding_token_id"
        }

    @override
    def get_padding_lengths(self) -> dict[str, int]:
        return {name: len(values) for name, values in self._parts().items()}

    @override
    def as_tensor(self, padding_lengths: dict[str, int]) -> dict[str, Tensor]:
        tensors = {}
        for name, values in self._parts().items():
            shape = (padding_lengths[name] - len(values), *values.shape[1:])
            padding = self.padding_token_id if name == "input_ids" else 0
            tensors[name] = torch.cat([values, values.new_full(shape, padding)])
        return tensors

    @override
    def batch_tensors(self, tensor_list: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        return {name: torch.stack([text[name] for text in tensor_list]) for name in tensor_list[0]}

    @override
    def empty_field(self) -> "TransformerTextField":
        parts = {name: values[:0] for name, values in self._parts().items()}
        return TransformerTextField(**parts, padding_token_id=self.padding_token_id)

    @override
    def sequence_length(self) -> int:
        return len(self.input_ids)

    @override
    def human_readable_repr(self) -> dict[str, Any]:
        return {name: values.tolist() for name, values in self._parts().items()}
