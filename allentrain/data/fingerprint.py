"""A checksum of what data turns into, which changes with the reader's, tokenizer's and indexers' code too."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from allentrain.data.dataset import Dataset

# Raise it when a column keeps the same data in another way, so that stored runs are not taken to have changed.
VERSION = 1
STREAMED_INSTANCES = 1000


class Fingerprint(NamedTuple):
    """Two can be compared only if they have the same `extent`, which says what was looked at, and how."""

    extent: str
    sha256: str

    @classmethod
    def of(cls, datasets: Iterable[Dataset], extent: str = "all") -> "Fingerprint":
        return cls(f"{extent}, version {VERSION}", " ".join(map(_checksum, datasets)))


def _checksum(dataset: Dataset) -> str:
    digest = hashlib.sha256()
    for block in _blocks(dataset.model_inputs()):
        digest.update(block)
    return digest.hexdigest()


def _blocks(value: Any) -> Iterator[Any]:
    if isinstance(value, torch.Tensor):
        yield repr(tuple(value.shape)).encode()
        for part in _dense_parts(value):
            yield part.detach().flatten().contiguous().view(torch.uint8).numpy()
    elif isinstance(value, np.ndarray):
        yield np.ascontiguousarray(value)
    elif isinstance(value, Mapping):
        yield from _blocks([value[name] for name in sorted(value, key=str)])
    elif isinstance(value, list | tuple | Iterator):
        for item in value:
            yield from _blocks(item)
    elif isinstance(value, str | int | float):  # Other objects may print their address, which is new in each run.
        yield ascii(value).encode()


def _dense_parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    if not tensor.is_sparse:
        return [tensor]
    coalesced = tensor.coalesce()
    return [coalesced.indices(), coalesced.values()]
