"""What an indexer makes of each distinct word, kept so that a batch is a lookup."""

from typing import Any

import numpy as np
import torch

from allentrain.data.ragged import Ints, Ragged
from allentrain.nn.sparse_ids import sparse_ids

MAX_DENSE_WIDTH = 512


class WordTable:
    """Has an id, or a list of ids, for each word. The number after the last word's is padding."""

    def __init__(self, key: str, entries: list[Any], min_length: int, min_width: int | None = None) -> None:
        self._key, self._min_length, self._min_width = key, min_length, min_width
        self._padding = len(entries)
        self.entries: Any = Ragged.from_rows([*entries, []]) if min_width else np.array([*entries, 0], np.int64)

    def gather(self, numbers: Ragged, rows: Ints) -> dict[str, torch.Tensor]:
        return self.tensors(numbers.padded(rows, self._min_length, fill=self._padding))

    def tensors(self, words: Ints) -> dict[str, torch.Tensor]:
        if self._min_width:
            return {self._key: padded_characters(self.entries, words, self._min_width)}
        return {self._key: torch.from_numpy(self.entries[words])}


def padded_characters(spellings: Ragged, words: Ints, min_width: int) -> torch.Tensor:
    """The rows `words` of `spellings`, padded to the longest. Past `MAX_DENSE_WIDTH`, the padding is not stored."""
    lengths = (spellings.offsets[words + 1] - spellings.offsets[words]).ravel()
    width = max(min_width, int(lengths.max()))
    if width <= MAX_DENSE_WIDTH:
        return torch.from_numpy(spellings.padded(words, min_width))
    owners = np.repeat(np.arange(words.size), lengths)
    places = np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]
    indices = np.stack([*np.unravel_index(owners, words.shape), places])
    ids = spellings.joined(words.ravel())
    return sparse_ids(torch.from_numpy(indices), torch.from_numpy(ids), (*words.shape, width))
