"""Rows of unequal length, stored as one flat array with offsets."""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Rows = Sequence[int] | Ints
"""Positions in a dataset."""


class Ragged(NamedTuple):
    """Row i is `values[offsets[i] : offsets[i + 1]]`."""

    values: Ints
    offsets: Ints

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[int]]) -> "Ragged":
        return cls(np.fromiter(chain.from_iterable(rows), np.int64), np.cumsum([0, *map(len, rows)]))

    def padded(self, rows: Ints, min_width: int = 1, fill: int = 0) -> Ints:
        """Gathers `rows`, an array of any shape, into one with a further dimension as wide as the longest of them."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        steps = np.arange(max(min_width, int(lengths.max())))
        if not len(self.values):
            return np.full((*rows.shape, len(steps)), fill)
        gathered = self.values.take(starts[..., None] + steps, mode="clip")
        gathered[steps >= lengths[..., None]] = fill
        return gathered

    def joined(self, rows: Ints) -> Ints:
        """These rows, end to end."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        new_starts = lengths.cumsum() - lengths
        return self.values[np.repeat(starts - new_starts, lengths) + np.arange(lengths.sum())]


class SymbolRows:
    """Rows of words or labels, each replaced by its number in order of first appearance.

    That needs no vocabulary, so data is compact from the moment it is read, and is later counted and indexed once
    for each distinct symbol.
    """

    def __init__(self) -> None:
        self._numbers: dict[Any, int] = defaultdict(count().__next__)
        self._values = array("i")
        self._offsets = array("q", [0])

    def append(self, symbols: Iterable[Hashable]) -> None:
        self._values.extend(map(self._numbers.__getitem__, symbols))
        self._offsets.append(len(self._values))

    def __getstate__(self) -> dict[str, Any]:
        """With NumPy's arrays, which a pickle can leave in a file. No row can be added after that."""
        return {"_numbers": dict(self._numbers), "_values": self.ragged.values, "_offsets": self.ragged.offsets}

    @property
    def symbols(self) -> list[Any]:
        return list(self._numbers)

    @property
    def ragged(self) -> Ragged:
        return Ragged(np.frombuffer(self._values, np.int32), np.frombuffer(self._offsets, np.int64))

    def counts(self) -> Iterable[tuple[Any, int]]:
        return zip(self._numbers, np.bincount(self.ragged.values).tolist(), strict=True)

    def first_row_with(self, symbol: Hashable) -> int:
        values, offsets = self.ragged
        first_place = np.argmax(values == self._numbers[symbol])
        return int(np.searchsorted(offsets, first_place, side="right")) - 1


def in_batches(rows: Ints, batch_size: int) -> list[Ints]:
    """The last may be shorter."""
    return [rows[start : start + batch_size] for start in range(0, len(rows), batch_size)]
