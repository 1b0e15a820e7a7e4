"""A learned average of layers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from allentrain.common.checks import ConfigurationError
from allentrain.nn.selection import Selection


class ScalarMix(nn.Module):
    """gamma × the softmax-weighted sum of the tensors. `do_layer_norm` first standardizes each over its real tokens."""

    def __init__(
        self,
        mixture_size: int,
        do_layer_norm: bool = False,
        initial_scalar_parameters: Sequence[float] | None = None,
        trainable: bool = True,
    ) -> None:
        super().__init__()
        values = [0.0] * mixture_size if initial_scalar_parameters is None else initial_scalar_parameters
        if len(values) != mixture_size:
            raise ConfigurationError(f"There are {len(values)} initial_scalar_parameters for {mixture_size} tensors.")
        self.mixture_size = mixture_size
        self.do_layer_norm = do_layer_norm
        self.scalar_parameters = nn.ParameterList(
            nn.Parameter(torch.full((1,), float(value)), trainable) for value in values
        )
        self.gamma = nn.Parameter(torch.ones(1), trainable)

    def forward(self, tensors: Sequence[Tensor], mask: Tensor | None = None) -> Tensor:
        if len(tensors) != self.mixture_size:
            raise ConfigurationError(f"This mixes {self.mixture_size} tensors, not {len(tensors)}.")
        if self.do_layer_norm:
            tensors = [_standardized(tensor, mask) for tensor in tensors]
        weights = self.gamma * torch.cat(list(self.scalar_parameters)).softmax(0)
        mixed = weights[0] * tensors[0]
        for weight, tensor in zip(weights[1:], tensors[1:], strict=True):
            mixed = mixed + weight * tensor
        return mixed


def _standardized(tensor: Tensor, mask: Tensor | None) -> Tensor:
    variance, mean = torch.var_mean(tensor if mask is None else Selection(mask).of(tensor), correction=0)
    return (tensor - mean) / (variance + 1e-13).sqrt()
