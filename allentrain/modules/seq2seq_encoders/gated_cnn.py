"""Gated convolutions that read in one direction each (Dauphin et al. 2017)."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from typing_extensions import override

from allentrain.common.checks import ConfigurationError
from allentrain.modules.seq2seq_encoders.seq2seq_encoder import Seq2SeqEncoder
from allentrain.nn.dropout import dropout
from allentrain.nn.util import mask_or_ones

Layers = Sequence[Sequence[int]]


class _GatedConvolution(nn.Module):
    """With weight normalization."""

    def __init__(self, input_dim: int, kept: float, width: int, output_dim: int, dilation: int = 1) -> None:
        super().__init__()
        weight = torch.randn(2 * output_dim, input_dim, width) * math.sqrt(4 * kept / (width * input_dim))
        self.bias = nn.Parameter(torch.zeros(len(weight)))
        self.weight_g = nn.Parameter(weight.norm(dim=(1, 2), keepdim=True))
        self.weight_v = nn.Parameter(weight)
        self._dilation, self._reach = dilation, dilation * (width - 1)

    def forward(self, inputs: Tensor, looks_ahead: bool) -> Tensor:
        weight = self.weight_v * (self.weight_g / self.weight_v.norm(dim=(1, 2), keepdim=True))
        padded = nn.functional.pad(inputs, (0, self._reach) if looks_ahead else (self._reach, 0))
        return nn.functional.glu(nn.functional.conv1d(padded, weight, self.bias, dilation=self._dilation), dim=1)


class _ResidualBlock(nn.Module):
    def __init__(self, size: int, layers: Layers, looks_ahead: bool, dropout: float) -> None:
        super().__init__()
        if not layers or any(len(layer) not in (2, 3) for layer in layers) or layers[-1][1] != size:
            raise ConfigurationError(
                f"A block lists [width, size] or [width, size, dilation], and ends at size {size}."
            )
        sizes = [size, *(layer[1] for layer in layers)]
        self._convolutions = nn.ModuleList(
            _GatedConvolution(sizes[depth], 1 if depth else 1 - dropout, *layer) for depth, layer in enumerate(layers)
        )
        self._looks_ahead, self._dropout = looks_ahead, dropout

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        outputs = dropout(inputs, self._dropout, self.training)
        for convolution in self._convolutions:
            outputs = convolution(outputs * mask, self._looks_ahead)
        return (outputs + inputs) * mask * math.sqrt(0.5)


@Seq2SeqEncoder.register("gated-cnn-encoder")
class GatedCnnEncoder(Seq2SeqEncoder):
    """`layers` lists residual blocks. With `return_all_layers`, the result is a list of each block's output."""

    def __init__(
        self, input_dim: int, layers: Sequence[Layers], dropout: float = 0.0, return_all_layers: bool = False
    ) -> None:
        super().__init__()
        self._forward_residual_blocks, self._backward_residual_blocks = (
            nn.ModuleList(_ResidualBlock(input_dim, each, looks_ahead, dropout) for each in layers)
            for looks_ahead in (False, True)
        )
        self._input_dim, self._return_all_layers = input_dim, return_all_layers

    @override
    def get_input_dim(self) -> int:
        return self._input_dim

    @override
    def get_output_dim(self) -> int:
        return 2 * self._input_dim

    @override
    def is_bidirectional(self) -> bool:
        return True

    def forward(self, token_embeddings: Tensor, mask: Tensor | None) -> Any:
        mask, sides, outputs = mask_or_ones(mask, token_embeddings).unsqueeze(1), [token_embeddings.mT] * 2, []
        for blocks in zip(self._forward_residual_blocks, self._backward_residual_blocks, strict=True):
            sides = [block(side, mask) for block, side in zip(blocks, sides, strict=True)]
            outputs.append(torch.cat(sides, dim=1).mT)
        return outputs if self._return_all_layers else outputs[-1]
