"""The best dependency tree for a matrix of arc scores."""

from typing import Any, NamedTuple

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
    if np.count_nonzero(heads[1:] == 0) == 1 and not _has_cycle(heads):
        return heads
    # Each arc from the root now costs more than any tree can gain, so the best has the fewest possible: one.
    is_finite = np.isfinite(scores)
    if is_finite.any():
        spread = scores.max(where=is_finite, initial=-np.inf) - scores.min(where=is_finite, initial=np.inf)
        scores[:, 0] -= len(scores) * spread + 1
    return _tarjan(scores)


def decode_mst(energy: NDArray[Any], length: int, has_labels: bool = True) -> tuple[Heads, Heads | None]:
    """The best tree under node 0, which may have several dependents, and each arc's best label.

    `energy` is (labels, heads, dependents), or (heads, dependents). The root's head is -1.
    """
    dimensions = 3 if has_labels else 2
    if energy.ndim != dimensions:
        raise ConfigurationError(f"The energy must have {dimensions} dimensions, not {energy.ndim}.")
    if not has_labels:
        energy = energy[None]
    by_label = energy[:, :length, :length]
    scores = by_label.max(0).T.astype(np.float64)
    np.fill_diagonal(scores, -np.inf)
    heads = np.zeros(energy.shape[-1], np.int64)
    labels = np.ones(energy.shape[-1], np.int64)
    heads[:length] = _tarjan(scores)
    heads[0] = -1
    labels[:length] = by_label.argmax(0)[heads[:length], np.arange(length)]
    return heads, labels if has_labels else None


def _best_heads(scores: NDArray[Any]) -> Heads:
    heads = scores.argmax(1)
    heads[0] = 0
    return heads


def _has_cycle(heads: Heads) -> bool:
    ancestors = heads
    for _ in range(len(heads).bit_length()):  # Each round doubles the distance.
        ancestors = ancestors[ancestors]
    return bool(ancestors.any())


class _Cycle(NamedTuple):
    """Rows of the scores that were merged into the first of them."""

    rows: Heads
    heads: Heads
    entries: NDArray[Any]
    """For each node, which of the rows its best arc into the cycle enters."""


def _tarjan(scores: NDArray[Any]) -> Heads:
    """Follows best heads until they reach the root, merging each cycle on the way (Tarjan 1977). Overwrites `scores`.

    A merge reads only the rows that it merges, so the whole takes quadratic time.
    """
    heads = _best_heads(scores)
    row_of = np.arange(len(scores))  # For each node, the row that it has been merged into.
    rooted = {0}
    cycles = []
    for node in range(1, len(scores)):
        path: dict[int, None] = {}
        row = int(row_of[node])
        while row not in rooted:
            if row in path:
                rows = []
                while row in path:
                    latest, _ = path.popitem()
                    rows.append(latest)
                cycles.append(_merge(np.array(rows[::-1]), scores, heads, row_of))
            path[row] = None
            row = int(row_of[heads[row]])
        rooted.update(path)
    for cycle in reversed(cycles):
        head = heads[cycle.rows[0]]
        heads[cycle.rows] = cycle.heads
        heads[cycle.rows[cycle.entries[head]]] = head
    return heads


def _merge(rows: Heads, scores: NDArray[Any], heads: Heads, row_of: Heads) -> _Cycle:
    """The first row becomes what the cycle gains by each head outside it, against the arc that this would break."""
    merged = rows[0]
    gains = scores[rows] - scores[rows, heads[rows], None]
    cycle = _Cycle(rows, heads[rows], gains.argmax(0).astype(np.min_scalar_type(len(rows))))
    is_merged = np.zeros(len(scores), bool)
    is_merged[rows] = True
    is_inside = is_merged[row_of]
    row_of[is_inside] = merged
    scores[merged] = np.where(is_inside, -np.inf, gains.max(0))
    heads[merged] = scores[merged].argmax()
    return cycle
