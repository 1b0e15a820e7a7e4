"""Joins tensors as a string such as `"x,y,x*y"` says."""

import operator
import re
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from allentrain.common.checks import ConfigurationError

_TERM = re.compile(r"(\d)(?:([-+*/])(\d))?")
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class _Term(NamedTuple):
    """`left` and `right` count the tensors from 0. A lone tensor is both, and has no sign."""

    left: int
    sign: str | None
    right: int

    def of(self, tensors: Sequence[Tensor]) -> Tensor:
        if self.sign is None:
            return tensors[self.left]
        return _OPERATORS[self.sign](tensors[self.left], tensors[self.right])


def _terms(combination: str, count: int) -> list[_Term]:
    """`x` and `y` are the tensors 1 and 2."""
    terms = []
    for text in combination.replace("x", "1").replace("y", "2").replace(" ", "").split(","):
        found = _TERM.fullmatch(text)
        if not found or not all(1 <= int(digit) <= count for digit in text if digit.isdecimal()):
            raise ConfigurationError(f"{combination!r} is not a combination of {count} tensors, as x,y,x*y is of two.")
        left, sign, right = found.groups()
        terms.append(_Term(int(left) - 1, sign, int(right or left) - 1))
    return terms


def combined_parts(combination: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    return [term.of(tensors) for term in _terms(combination, len(tensors))]


def combine_tensors(combination: str, tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat(combined_parts(combination, tensors), dim=-1)


def combine_tensors_and_multiply(combination: str, tensors: Sequence[Tensor], weights: Tensor) -> Tensor:
    """`combine_tensors(...) @ weights`, without joining the parts, which need only broadcast to one shape."""
    parts = combined_parts(combination, tensors)
    pieces = weights.split([part.size(-1) for part in parts])
    return reduce(operator.add, map(operator.matmul, parts, pieces))


def get_combined_dim(combination: str, tensor_dims: Sequence[int]) -> int:
    terms = _terms(combination, len(tensor_dims))
    if any(tensor_dims[term.left] != tensor_dims[term.right] for term in terms):
        raise ConfigurationError(f"{combination} needs tensors of one size, not {list(tensor_dims)}.")
    return sum(tensor_dims[term.left] for term in terms)
