"""What a backward pass will do, read from its graph before it runs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.autograd.graph import get_gradient_edge

_SPARSE_FLAGS = {
    "EmbeddingBackward0": "_saved_sparse",
    "EmbeddingBagBackward0": "_saved_sparse",
    "GatherBackward0": "_saved_sparse_grad",
}
_PLAIN_HOMES = ("allentrain.", "torch._functorch.")
"""Our own autograd functions, and those of `torch.compile`, only return their inputs' gradients."""


class Outlook(NamedTuple):
    reached: set[Tensor]
    """The leaves that the graph leads to."""
    is_plain: bool
    """Whether just those will get a gradient, once each, and a dense one."""


def look_ahead(value: Tensor | None) -> Outlook:
    """Of `value.backward()`. With no value there is no pass."""
    nodes = [] if value is None else list(_nodes_from(get_gradient_edge(value).node))
    reached = {node.variable for node in nodes if type(node).__name__ == "AccumulateGrad"}
    return Outlook(reached, is_plain=all(map(_is_plain, nodes)))


def _nodes_from(root: Any) -> Iterator[Any]:
    seen = {None}
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
            yield node


def _is_plain(node: Any) -> bool:
    kind = type(node)
    if flag := _SPARSE_FLAGS.get(kind.__name__):
        return not getattr(node, flag, True)
    if not isinstance(node, BackwardCFunction):
        return True
    # Any other function may make a backward pass inside its own, as reentrant checkpointing does.
    return getattr(kind, "_forward_cls", kind).__module__.startswith(_PLAIN_HOMES)
