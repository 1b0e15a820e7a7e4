"""Keeps an archive's config from building a model far larger than its weights."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from allentrain.common.checks import DataError

# A model may build more than it keeps, as a pooler does of a whole transformer.
TIMES_THE_WEIGHTS = 8
FREE_NUMBERS = 150_000_000
COST_OF_A_TENSOR = 20_000
_FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn}


class AllocationLimit(TorchFunctionMode):
    def __init__(self, numbers_in_weights: float) -> None:
        super().__init__()
        self._left = FREE_NUMBERS + TIMES_THE_WEIGHTS * numbers_in_weights

    def __torch_function__(self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in _FACTORIES:
            shape = (kwargs or {}).get("size") or _shape_among(args)
            self._left -= COST_OF_A_TENSOR + abs(math.prod(shape))
            if self._left < 0:
                raise DataError("its config describes a model that is far larger than its weights.")
        return function(*args, **kwargs or {})


def _shape_among(args: Any) -> Any:
    """As in `zeros((2, 3))` or `zeros(2, 3)`."""
    return args[0] if args and not isinstance(args[0], int) else args
