"""A learned average of layers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from allentrain.common.checks import ConfigurationError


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
            nn.Parameter(torch.full((1,), float(each)), trainable) for each in values
        )
        self.gamma = nn.Parameter(torch.ones(1), trainable)

    def forward(self, tensors: Sequence[Tensor], mask: Tensor | None = None) -> Tensor:
        if len(tensors) != self.mixture_size:
            raise ConfigurationError(f"This mixes {self.mixture_size} tensors, not {len(tensors)}.")
        if self.do_layer_norm:
            moments = [torch.var_mean(each if mask is None else each[mask], correction=0) for each in tensors]
            tensors = [(each - mean) / (var + 1e-13).sqrt() for each, (var, mean) in zip(tensors, moments, strict=True)]
        weights = self.gamma * torch.cat(list(self.scalar_parameters)).softmax(0)
        return sum(
            (weight * each for weight, each in zip(weights[1:], tensors[1:], strict=True)), weights[0] * tensors[0]
        )
