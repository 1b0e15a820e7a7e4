"""What an indexer makes of each distinct word, kept so that a batch is a lookup."""

from typing import Any

import numpy as np
import torch

from allentrain.data.ragged import Ints, Ragged


class WordTable:
    """`entries` has one for each of `num_words` words, and then one for padding."""

    def __init__(self, entries: Any, num_words: int, min_length: int) -> None:
        self.entries = entries
        self._padding = num_words
        self._min_length = min_length

    def gather(self, numbers: Ragged, rows: Ints) -> dict[str, torch.Tensor]:
        return self.tensors(numbers.padded(rows, self._min_length, fill=self._padding))

    def tensors(self, words: Ints) -> dict[str, torch.Tensor]:
        """The indexer's tensors for a (batch, words) array of the words' numbers."""
        raise NotImplementedError


class IdTable(WordTable):
    """One id for each word."""

    def __init__(self, key: str, ids: list[int], min_length: int) -> None:
        super().__init__(np.array([*ids, 0], np.int64), len(ids), min_length)
        self._key = key

    def tensors(self, words: Ints) -> dict[str, torch.Tensor]:
        return {self._key: torch.from_numpy(self.entries[words])}
