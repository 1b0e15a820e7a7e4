"""A stack of linear layers."""

from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from allentrain.common import FromParams
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.nn import Activation, Dropout


def per_layer(name: str, setting: Any, num_layers: int) -> list[Any]:
    if isinstance(setting, list | tuple) and len(setting) != num_layers:
        raise ConfigurationError(f"{name} has {len(setting)} items, but num_layers is {num_layers}.")
    return list(setting) if isinstance(setting, list | tuple) else [setting] * num_layers


class FeedForward(nn.Module, FromParams):
    """Each layer is linear, then an activation, then dropout. A setting is one value for all layers, or a list."""

    def __init__(
        self,
        input_dim: int,
        num_layers: int,
        hidden_dims: int | list[int],
        activations: Activation | list[Activation],
        dropout: float | list[float] = 0.0,
    ) -> None:
        super().__init__()
        check_positive(input_dim=input_dim, num_layers=num_layers)
        self._dims = [input_dim, *per_layer("hidden_dims", hidden_dims, num_layers)]
        self.input_dim = input_dim
        self._activations = nn.ModuleList(per_layer("activations", activations, num_layers))
        self._linear_layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise(self._dims))
        self._dropout = nn.ModuleList(map(Dropout, per_layer("dropout", dropout, num_layers)))

    def get_input_dim(self) -> int:
        return self._dims[0]

    def get_output_dim(self) -> int:
        return self._dims[-1]

    def forward(self, inputs: Tensor) -> Tensor:
        for linear, activation, dropout in zip(self._linear_layers, self._activations, self._dropout, strict=True):
            inputs = dropout(activation(linear(inputs)))
        return inputs
