"""Gated convolutions that read in one direction each (Dauphin et al. 2017)."""

import math
from collections.abc import Sequence
from typing import Any, override

import torch
from torch import Tensor, nn

from allentrain.common.checks import ConfigurationError
from allentrain.modules.seq2seq_encoders.seq2seq_encoder import Seq2SeqEncoder
from allentrain.nn.dropout import dropout
from allentrain.nn.util import mask_or_ones

Layers = Sequence[Sequence[int]]


class _GatedConvolution(nn.Module):
    """With weight normalization. `kept` is the share of its inputs that dropout leaves, which sets the first scale."""

    def __init__(self, input_dim: int, kept: float, width: int, output_dim: int, dilation: int = 1) -> None:
        super().__init__()
        weight = torch.randn(2 * output_dim, input_dim, width) * math.sqrt(4 * kept / (width * input_dim))
        self.bias = nn.Parameter(torch.zeros(len(weight)))
        self.weight_g = nn.Parameter(weight.norm(dim=(1, 2), keepdim=True))
        self.weight_v = nn.Parameter(weight)
        self._dilation = dilation
        self._reach = dilation * (width - 1)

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
        self._convolutions = nn.ModuleList()
        input_dim = size
        kept = 1 - dropout  # Only the block's input has dropout.
        for width, output_dim, *dilation in layers:
            self._convolutions.append(_GatedConvolution(input_dim, kept, width, output_dim, *dilation))
            input_dim = output_dim
            kept = 1
        self._looks_ahead = looks_ahead
        self._dropout = dropout

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        outputs = dropout(inputs, self._dropout, self.training)
        for convolution in self._convolutions:
            outputs = convolution(outputs * mask, self._looks_ahead)
        return (outputs + inputs) * mask * math.sqrt(0.5)


@Seq2SeqEncoder.register("gated-cnn-encoder")
class GatedCnnEncoder(Seq2SeqEncoder):
    """Two stacks of gated convolutions, which read forwards and backwards, and whose outputs are joined.

    Args:
        input_dim: The size of each token's vector as it comes in. The output is twice as large.
        layers: A list of residual blocks. A block lists its convolutions, each as `[width, size]` or `[width, size,
            dilation]`, and its last size must be `input_dim`.
        dropout: In training, the chance that a feature of a block's input is dropped.
        return_all_layers: Gives a list of every block's output, in place of the last one's. No built-in model reads
            such a list.
    """

    def __init__(
        self, input_dim: int, layers: Sequence[Layers], dropout: float = 0.0, return_all_layers: bool = False
    ) -> None:
        super().__init__()
        self._forward_residual_blocks = nn.ModuleList(
            _ResidualBlock(input_dim, block, looks_ahead=False, dropout=dropout) for block in layers
        )
        self._backward_residual_blocks = nn.ModuleList(
            _ResidualBlock(input_dim, block, looks_ahead=True, dropout=dropout) for block in layers
        )
        self._input_dim = input_dim
        self._return_all_layers = return_all_layers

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
        mask = mask_or_ones(mask, token_embeddings).unsqueeze(1)
        forwards = backwards = token_embeddings.mT
        outputs = []
        pairs = zip(self._forward_residual_blocks, self._backward_residual_blocks, strict=True)
        for forward_block, backward_block in pairs:
            forwards = forward_block(forwards, mask)
            backwards = backward_block(backwards, mask)
            outputs.append(torch.cat([forwards, backwards], dim=1).mT)
        return outputs if self._return_all_layers else outputs[-1]
