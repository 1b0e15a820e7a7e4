"""A stack of linear layers."""

from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from allentrain.common import FromParams
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.nn import Activation, Dropout


def per_layer(name: str, setting: Any, num_layers: int) -> list[Any]:
    """A setting for each layer, from a list of them or one for all."""
    if not isinstance(setting, list | tuple):
        return [setting] * num_layers
    if len(setting) != num_layers:
        raise ConfigurationError(f"{name} has {len(setting)} items, but num_layers is {num_layers}.")
    return list(setting)


class FeedForward(nn.Module, FromParams):
    """A stack of layers, each of which is linear, then an activation, then dropout.

    Args:
        input_dim: The size of the vectors that the first layer reads.
        num_layers: How many linear layers there are. A setting that is a list needs this many items.
        hidden_dims: The size of a layer's output: one number for all layers, or a list. The last is the size of the
            result.
        activations: The function after a layer, the last one too: one for all layers, or a list. `linear` is no
            function.
        dropout: In training, the chance that a feature of a layer's output is dropped: one number for all layers, or a
            list.
    """

    is_replayable = True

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
