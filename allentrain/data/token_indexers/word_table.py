"""What an indexer makes of each distinct word, kept so that a batch is a lookup."""

from typing import Any

import numpy as np
import torch

from allentrain.data.ragged import Ints, Ragged


class WordTable:
    """Has an id, or a list of ids, for each word. The number after the last word's is padding."""

    def __init__(self, key: str, entries: list[Any], min_length: int, min_width: int | None = None) -> None:
        self._key, self._min_length, self._min_width = key, min_length, min_width
        self._padding = len(entries)
        self._entries: Any = Ragged.from_rows([*entries, []]) if min_width else np.array([*entries, 0], np.int64)

    def gather(self, numbers: Ragged, rows: Ints) -> dict[str, torch.Tensor]:
        return self.tensors(numbers.padded(rows, self._min_length, fill=self._padding))

    def tensors(self, words: Ints) -> dict[str, torch.Tensor]:
        ids = self._entries.padded(words, self._min_width) if self._min_width else self._entries[words]
        return {self._key: torch.from_numpy(ids)}
