"""One call of a function of a module, which can be made again on other tensors."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from allentrain.nn.containers import map_tensors, tensors_in


class Call:
    """`function(module, *arguments)`. Arguments and results are tensors, in any nesting of dicts and tuples."""

    def __init__(self, function: Callable[..., Any], module: nn.Module, arguments: tuple[Any, ...]) -> None:
        self.function = function
        self.module = module
        self.arguments = arguments
        self.inputs = tensors_in(arguments)
        self.device = self.inputs[0].device
        kind = self.device.type
        is_mixed = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
        self.precision = torch.get_autocast_dtype(kind) if is_mixed else None

    def run(self, inputs: Sequence[Tensor]) -> Any:
        """A graph has its own contiguous inputs and no cache of cast weights. So has this, to give the same bits."""
        arguments = with_tensors(self.arguments, [tensor.contiguous() for tensor in inputs])
        if self.precision is None:
            return self.function(self.module, *arguments)
        with torch.autocast(self.device.type, self.precision, cache_enabled=False):
            return self.function(self.module, *arguments)

    def shape(self) -> Hashable:
        """All about the arguments but the values of their tensors."""
        return _describe(self.arguments)


def with_tensors[T](nested: T, tensors: Sequence[Tensor]) -> T:
    remaining = iter(tensors)
    return map_tensors(nested, lambda _: next(remaining))


def _describe(nested: Any) -> Hashable:
    if isinstance(nested, Tensor):
        return nested.shape, nested.dtype, nested.requires_grad
    if isinstance(nested, Mapping):
        return _describe(tuple(nested.items()))
    if isinstance(nested, list | tuple):
        return type(nested), *map(_describe, nested)
    return nested


@contextmanager
def aliased(modules: Sequence[nn.Module], weights: Sequence[Tensor]) -> Iterator[list[Tensor]]:
    """Swaps each weight for a new leaf in the same memory.

    A weight's own leaf may have hooks, and belongs to the stream of an earlier pass, which a recording cannot join.
    """
    aliases: dict[Any, Any] = {weight: weight.detach().requires_grad_() for weight in weights}
    originals = [dict(module._parameters) for module in modules]
    for module, original in zip(modules, originals, strict=True):
        module._parameters.update({name: aliases.get(weight, weight) for name, weight in original.items()})
    try:
        yield list(aliases.values())
    finally:
        for module, original in zip(modules, originals, strict=True):
            module._parameters.update(original)
