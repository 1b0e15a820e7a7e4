"""The best dependency tree for a matrix of arc scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from allentrain.common.checks import ConfigurationError

Heads = NDArray[np.int64]


def best_tree(scores: NDArray[Any]) -> Heads:
    """`scores[d, h]` is for the arc from head h to dependent d, and node 0 is the root, which gets one dependent.

    The result has each node's head, and 0 for the root itself.
    """
    scores = scores.astype(np.float64)
    np.fill_diagonal(scores, -np.inf)
    heads = _best_heads(scores)
    if np.count_nonzero(heads[1:] == 0) == 1 and _find_cycle(heads) is None:
        return heads
    # Each arc from the root now costs more than any tree can gain, so the best has the fewest possible: one.
    finite = scores[np.isfinite(scores)]
    scores[:, 0] -= len(scores) * np.ptp(finite) + 1 if finite.size else 0
    return _chu_liu_edmonds(scores)


def decode_mst(energy: NDArray[Any], length: int, has_labels: bool = True) -> tuple[Heads, Heads | None]:
    """The best tree under node 0, which may have several dependents, and each arc's best label.

    `energy` is (labels, heads, dependents), or (heads, dependents). The root's head is -1.
    """
    if energy.ndim != 2 + has_labels:
        raise ConfigurationError(f"The energy must have {2 + has_labels} dimensions, not {energy.ndim}.")
    by_label = (energy if has_labels else energy[None])[:, :length, :length]
    scores = by_label.max(0).T.astype(np.float64)
    np.fill_diagonal(scores, -np.inf)
    heads, labels = np.zeros(energy.shape[-1], np.int64), np.ones(energy.shape[-1], np.int64)
    heads[:length] = _chu_liu_edmonds(scores)
    heads[0] = -1
    labels[:length] = by_label.argmax(0)[heads[:length], np.arange(length)]
    return heads, labels if has_labels else None


def _best_heads(scores: NDArray[Any]) -> Heads:
    heads = scores.argmax(1)
    heads[0] = 0
    return heads


def _find_cycle(heads: Heads) -> list[int] | None:
    ancestors = heads
    for _ in range(len(heads).bit_length()):  # Each round doubles the distance.
        ancestors = ancestors[ancestors]
    if not ancestors.any():
        return None
    cycle = [int(ancestors.max())]
    while (head := int(heads[cycle[-1]])) != cycle[0]:
        cycle.append(head)
    return cycle


def _chu_liu_edmonds(scores: NDArray[Any]) -> Heads:
    """Contracts one cycle after another into a last node, and then opens them again."""
    contractions = []
    while (members := _find_cycle(heads := _best_heads(scores))) is not None:
        cycle = np.array(members)
        rest = np.setdiff1d(np.arange(len(scores)), cycle)
        entering = scores[np.ix_(cycle, rest)] - scores[cycle, heads[cycle], None]
        leaving = scores[np.ix_(rest, cycle)]
        contractions.append((heads, rest, cycle[entering.argmax(0)], cycle[leaving.argmax(1)]))
        scores = np.block([[scores[np.ix_(rest, rest)], leaving.max(1)[:, None]], [entering.max(0), -np.inf]])
    for opened, rest, entries, exits in reversed(contractions):
        opened[rest] = np.where(heads[:-1] == len(rest), exits, np.append(rest, 0)[heads[:-1]])
        opened[entries[heads[-1]]] = rest[heads[-1]]
        heads = opened
    return heads
