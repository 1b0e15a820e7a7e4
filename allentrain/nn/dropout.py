"""Dropout whose masks are cheap on the CPU."""

import torch
from torch import Tensor, nn

from allentrain.nn.fast_paths import may_stand_in

_LEVELS = 2**16


def dropout(inputs: Tensor, p: float, training: bool = True) -> Tensor:
    """torch draws a random number for each element. This cuts each draw into four, so `p` is rounded to 1/65536."""
    dropped_levels = round(p * _LEVELS)
    if not (training and 0 < dropped_levels < _LEVELS and may_stand_in(cpu_only=inputs)):
        return nn.functional.dropout(inputs, p, training)
    draws = torch.randint(-(2**63), 2**63 - 1, (inputs.numel() // 4 + 1,)).view(torch.int16)
    kept = draws[: inputs.numel()].view(inputs.shape) >= dropped_levels - _LEVELS // 2
    return inputs * kept.to(inputs.dtype).mul_(_LEVELS / (_LEVELS - dropped_levels))


class Dropout(nn.Dropout):
    is_replayable = True

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)


class InputVariationalDropout(nn.Dropout):
    """Drops the same features at every position of a sequence (Gal and Ghahramani 2016)."""

    def forward(self, input_tensor: Tensor) -> Tensor:
        if not (self.training and self.p):
            return input_tensor
        return input_tensor * dropout(input_tensor.new_ones(len(input_tensor), 1, input_tensor.size(-1)), self.p)
