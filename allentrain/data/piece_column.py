"""A column of text for pretrained models, tokenized many rows at a time."""

from array import array
from functools import cached_property
from typing import Any

import numpy as np
import torch

from allentrain.data.columns import Column
from allentrain.data.fields import TextField, TextFieldTensors
from allentrain.data.ragged import Ints, Ragged
from allentrain.data.tokenizers.pretrained import PendingPieces, Text
from allentrain.data.vocabulary import TokenCounts, Vocabulary

TEXTS_AT_ONCE = 2048


class PieceColumn(Column):
    """Holds the pending texts of one tokenizer, for `pretrained_transformer` indexers."""

    def __init__(self, first: TextField) -> None:
        self._tokenizer = first._tokens.tokenizer
        self._indexers = first.token_indexers
        self._pending: list[Text] = []
        self._ids = array("i")
        self._type_ids = array("b")
        self._offsets = array("q", [0])

    def _can_hold(self, field: Any) -> bool:
        return (
            type(field) is TextField
            and isinstance(field._tokens, PendingPieces)
            and field._tokens.tokenizer is self._tokenizer
            and field.token_indexers == self._indexers
        )

    def append(self, field: Any) -> bool:
        if not self._can_hold(field):
            return False
        self._pending.append(field._tokens.text)
        if len(self._pending) == TEXTS_AT_ONCE:
            self._tokenize_pending()
        return True

    def _tokenize_pending(self) -> None:
        if not self._pending:
            return
        for encoding in self._tokenizer.encode(self._pending, with_offsets=False):
            self._ids.extend(encoding.ids)
            self._type_ids.extend(encoding.type_ids)
            self._offsets.append(len(self._ids))
        self._pending = []

    @cached_property
    def _rows(self) -> dict[str, Ragged]:
        self._tokenize_pending()
        offsets = np.asarray(self._offsets)
        return {
            "token_ids": Ragged(np.asarray(self._ids), offsets),
            "type_ids": Ragged(np.asarray(self._type_ids), offsets),
        }

    def __getstate__(self) -> dict[str, Any]:
        return {"_rows": self._rows, "_indexers": self._indexers}

    def count_vocab_items(self, counter: TokenCounts) -> None:
        pass

    def index(self, vocab: Vocabulary) -> None:
        pass

    def lengths(self) -> Ints:
        return np.diff(self._rows["token_ids"].offsets)

    def model_inputs(self) -> Any:
        return self._rows

    def gather(self, rows: Ints) -> TextFieldTensors:
        tensors = {}
        for name, indexer in self._indexers.items():
            width = max(1, indexer._token_min_padding_length)
            ids = torch.from_numpy(self._rows["token_ids"].padded(rows, width, fill=-1)).long()
            type_ids = torch.from_numpy(self._rows["type_ids"].padded(rows, width)).long()
            tensors[name] = {"token_ids": ids.clamp(min=0), "mask": ids >= 0, "type_ids": type_ids}
        return tensors
