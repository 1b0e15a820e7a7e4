"""Writes predictions in the order of the data, though they are made in another, without holding them in memory."""

from array import array
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from allentrain import distributed
from allentrain.common.file_utils import write_atomically

BYTES_SENT_AT_ONCE = 2**23

Entry = tuple[int, int, bytes]
"""A shard of the data, a row of it, and that row's line."""


class PredictionFile:
    """Lines wait in `spool`, a temporary file."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._shards = array("q")
        self._rows = array("q")
        self._offsets = array("q", [0])

    def add(self, shard: int, row: int, line: bytes) -> None:
        self._shards.append(shard)
        self._rows.append(row)
        self._offsets.append(self._offsets[-1] + self._spool.write(line))

    def write(self, path: Path) -> None:
        """Every process calls this, and the primary writes the lines of all."""
        self._collect_on_primary()
        if not distributed.is_primary():
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary, temporary.open("wb") as file:
            file.writelines(map(self._line, np.lexsort((self._rows, self._shards)).tolist()))

    def _line(self, number: int) -> bytes:
        self._spool.seek(self._offsets[number])
        return self._spool.read(self._offsets[number + 1] - self._offsets[number])

    def _collect_on_primary(self) -> None:
        parcels = iter(()) if distributed.is_primary() else self._parcels()
        while True:
            parcel: list[Entry] = next(parcels, [])
            (senders,) = distributed.all_sum([bool(parcel)])
            if not senders:
                return
            for entry in chain.from_iterable(distributed.gather(parcel)):
                self.add(*entry)

    def _parcels(self) -> Iterator[list[Entry]]:
        parcel: list[Entry] = []
        size = 0
        for number, (shard, row) in enumerate(zip(self._shards, self._rows, strict=True)):
            line = self._line(number)
            parcel.append((shard, row, line))
            size += len(line)
            if size >= BYTES_SENT_AT_ONCE:
                yield parcel
                parcel, size = [], 0
        yield parcel
