"""Sharded checkpoints: each process writes the pieces of the state that only it has, and any number can read them."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from allentrain import distributed

Place = tuple[Hashable, ...]
"""The keys that lead to a value in nested dicts."""


@dataclass
class Piece:
    """This process's stretch of a flattened tensor of that `shape`, after those of the lower ranks.

    With no shape, it is a whole value that no other process has.
    """

    value: Any
    shape: tuple[int, ...] | None = None


def write_pieces(folder: Path, state: dict[str, Any], as_piece: Callable[[Any], Any]) -> dict[str, Any]:
    """Writes the values that `as_piece` makes a `Piece` of, and gives the state without them."""
    pieces: dict[Place, tuple[Any, tuple[int, ...] | None]] = {}

    def remainder(node: dict[Any, Any], place: Place) -> dict[Any, Any]:
        kept = copy(node)
        for key, value in node.items():
            if isinstance(value, dict):
                kept[key] = remainder(value, (*place, key))
                continue
            piece = as_piece(value)
            if isinstance(piece, Piece):
                pieces[(*place, key)] = (_own_copy(piece.value), piece.shape)
                del kept[key]
        return kept

    rest = remainder(state, ())
    if pieces:
        with (folder / f"shard_{distributed.rank()}.pt").open("wb") as file:
            torch.save(pieces, file)
    return rest


def read_pieces(folder: Path, state: dict[str, Any], keep: Callable[[Tensor], Any]) -> None:
    """Puts the pieces back into `state`. Tensors are joined one at a time, and `keep` takes what it needs of each."""
    found = defaultdict(list)
    for file in sorted(folder.glob("shard_*.pt"), key=_rank_of):
        for place, (value, shape) in torch.load(file, "cpu", weights_only=True, mmap=True).items():
            found[place].append(Piece(value, shape))
    for (*path, key), pieces in found.items():
        node = state
        for step in path:
            node = node.setdefault(step, {})
        shape = pieces[0].shape
        if shape is None:
            node[key] = _own_copy(pieces[0].value)
        else:
            node[key] = keep(_joined(pieces).view(shape))


def _rank_of(file: Path) -> int:
    return int(file.stem.removeprefix("shard_"))


def _joined(pieces: list[Piece]) -> Tensor:
    return torch.cat([piece.value.reshape(-1) for piece in pieces])


def _own_copy(value: Any) -> Any:
    """A view would bring along all the memory, or the file, that it is a view of."""
    return value.detach().to("cpu", copy=True) if isinstance(value, Tensor) else value
