"""Indexing by a mask, with no wait for a device."""

import torch
from torch import Tensor

from allentrain.nn.host import on_host, to_device


class Selection:
    """The places where a mask is true. Their number shapes the result, so they are found on the host."""

    def __init__(self, mask: Tensor, device: torch.device | None = None) -> None:
        """`device` is that of the values, if the mask is not there."""
        self._shape = mask.shape
        self._places = to_device(on_host(mask).flatten().nonzero().squeeze(1), device or mask.device)

    def __len__(self) -> int:
        return len(self._places)

    def of(self, values: Tensor) -> Tensor:
        """As `values[mask]`."""
        return values.flatten(0, len(self._shape) - 1).index_select(0, self._places)

    def spread(self, rows: Tensor) -> Tensor:
        """The way back, with zeros where the mask is false."""
        zeros = rows.new_zeros(self._shape.numel(), *rows.shape[1:])
        return zeros.index_copy_(0, self._places, rows).unflatten(0, self._shape)
