"""Numbers that need no vocabulary."""

from typing import Any, override

import numpy as np
import torch
from numpy.typing import NDArray

from allentrain.data.fields.field import Field


class TensorField(Field[torch.Tensor]):
    """A tensor or array, padded in every dimension with `padding_value`."""

    __slots__ = ("padding_value", "tensor")

    def __init__(self, tensor: torch.Tensor | NDArray[Any], padding_value: float = 0.0, dtype: Any = None) -> None:
        if dtype is not None and not isinstance(dtype, torch.dtype):
            dtype = torch.from_numpy(np.empty(0, dtype)).dtype
        self.tensor = torch.as_tensor(tensor, dtype=dtype).detach().cpu()
        self.padding_value = padding_value

    @override
    def get_padding_lengths(self) -> dict[str, int]:
        return {f"dimension_{dimension}": size for dimension, size in enumerate(self.tensor.shape)}

    @override
    def as_tensor(self, padding_lengths: dict[str, int]) -> torch.Tensor:
        shape = tuple(padding_lengths[f"dimension_{dimension}"] for dimension in range(len(padding_lengths)))
        if shape == self.tensor.shape:
            return self.tensor
        tensor = self.tensor.reshape(self.tensor.shape + (1,) * (len(shape) - self.tensor.dim()))
        padded = tensor.new_full(shape, self.padding_value)
        padded[tuple(map(slice, tensor.shape))] = tensor
        return padded

    @override
    def empty_field(self) -> "TensorField":
        return TensorField(self.tensor.new_full((0,) * self.tensor.dim(), self.padding_value), self.padding_value)

    @override
    def human_readable_repr(self) -> Any:
        return self.tensor.tolist()

    def rough_length(self) -> int:
        return len(self)

    def __len__(self) -> int:
        return len(self.tensor) if self.tensor.dim() else 1

    def __repr__(self) -> str:
        return f"TensorField(shape={list(self.tensor.shape)})"


ArrayField = TensorField
