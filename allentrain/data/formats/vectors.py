"""Lists of numbers, as fields."""

import json
from typing import Any

import numpy as np

from allentrain.common.checks import DataError
from allentrain.data.fields import TensorField

_LARGEST = float(np.finfo(np.float32).max)


def vector_field(numbers: Any, size: int, name: str) -> TensorField:
    """The size is checked here, as a batch would pad a short vector with zeros."""
    if not isinstance(numbers, list) or len(numbers) != size:
        found = f"{len(numbers)}" if isinstance(numbers, list) else json.dumps(numbers, default=str)[:40]
        raise DataError(f"{name} must be a list of {size} numbers, not {found}.")
    for number in numbers:
        if type(number) not in (int, float) or not abs(number) <= _LARGEST:
            raise DataError(f"{name} must hold finite numbers, not {json.dumps(number, default=str)[:40]}.")
    return TensorField(np.array(numbers, np.float32))
