"""Joins tensors as a string such as `"x,y,x*y"` says."""

import operator
import re
from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor

from allentrain.common.checks import ConfigurationError

_TERM = re.compile(r"(\d)(?:([-+*/])(\d))?")
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def _terms(combination: str, count: int) -> list[tuple[int, str | None, int]]:
    """`x` and `y` are the tensors 1 and 2."""
    terms = []
    for text in combination.replace("x", "1").replace("y", "2").replace(" ", "").split(","):
        found = _TERM.fullmatch(text)
        if not found or not all(1 <= int(each) <= count for each in (found[1], found[3] or 1)):
            raise ConfigurationError(f"{combination!r} is not a combination of {count} tensors, as x,y,x*y is of two.")
        terms.append((int(found[1]) - 1, found[2], int(found[3] or found[1]) - 1))
    return terms


def combined_parts(combination: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    terms = _terms(combination, len(tensors))
    return [_OPERATORS[sign](tensors[left], tensors[right]) if sign else tensors[left] for left, sign, right in terms]


def combine_tensors(combination: str, tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat(combined_parts(combination, tensors), dim=-1)


def combine_tensors_and_multiply(combination: str, tensors: Sequence[Tensor], weights: Tensor) -> Tensor:
    """`combine_tensors(...) @ weights`, without joining the parts, which need only broadcast to one shape."""
    parts = combined_parts(combination, tensors)
    pieces = weights.split([part.size(-1) for part in parts])
    return reduce(operator.add, map(operator.matmul, parts, pieces))


def get_combined_dim(combination: str, tensor_dims: Sequence[int]) -> int:
    terms = _terms(combination, len(tensor_dims))
    if any(tensor_dims[left] != tensor_dims[right] for left, _, right in terms):
        raise ConfigurationError(f"{combination} needs tensors of one size, not {list(tensor_dims)}.")
    return sum(tensor_dims[left] for left, _, _ in terms)
