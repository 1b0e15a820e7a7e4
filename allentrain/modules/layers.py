"""Small layers that torch lacks."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from allentrain.common import FromParams
from allentrain.modules.feedforward import per_layer
from allentrain.nn import Dropout
from allentrain.nn.util import tiny_value_of_dtype

Function = Callable[[Tensor], Tensor]


class Highway(nn.Module):
    """Each layer gates between its input and a transformation of it, and at first favours the input."""

    def __init__(self, input_dim: int, num_layers: int = 1, activation: Function = torch.relu) -> None:
        super().__init__()
        layers = [nn.Linear(input_dim, 2 * input_dim) for _ in range(num_layers)]
        for layer in layers:
            nn.init.ones_(layer.bias[input_dim:])
        self._layers = nn.ModuleList(layers)
        self._activation = activation

    def forward(self, inputs: Tensor) -> Tensor:
        for layer in self._layers:
            transformed, gate = layer(inputs).chunk(2, dim=-1)
            inputs = gate.sigmoid() * inputs + (1 - gate.sigmoid()) * self._activation(transformed)
        return inputs


class GatedSum(nn.Module):
    """Mixes two vectors by one number that is computed from both."""

    def __init__(self, input_dim: int, activation: Function = torch.sigmoid) -> None:
        super().__init__()
        self.input_dim = input_dim
        self._gate = nn.Linear(2 * input_dim, 1)
        self._activation = activation

    def get_input_dim(self) -> int:
        return self.input_dim

    get_output_dim = get_input_dim

    def forward(self, input_a: Tensor, input_b: Tensor) -> Tensor:
        gate = self._activation(self._gate(torch.cat([input_a, input_b], dim=-1)))
        return gate * input_a + (1 - gate) * input_b


class LayerNorm(nn.Module):
    """Unlike torch's, it adds its tiny value to the deviation, not to the variance."""

    def __init__(self, dimension: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(dimension))
        self.beta = nn.Parameter(torch.zeros(dimension))

    def forward(self, tensor: Tensor) -> Tensor:
        deviation, mean = torch.std_mean(tensor, -1, correction=0, keepdim=True)
        return self.gamma * (tensor - mean) / (deviation + tiny_value_of_dtype(deviation.dtype)) + self.beta


class Maxout(nn.Module, FromParams):
    """A stack of layers, each of whose outputs is the largest of several linear ones (Goodfellow et al. 2013).

    Args:
        input_dim: The size of the vectors that the first layer reads.
        num_layers: How many layers there are. A setting that is a list needs this many items.
        output_dims: The size of a layer's output: one number for all layers, or a list.
        pool_sizes: How many linear outputs compete for each output: one number for all layers, or a list.
        dropout: In training, the chance that a feature of a layer's output is dropped: one number for all layers, or a
            list.
    """

    def __init__(
        self,
        input_dim: int,
        num_layers: int,
        output_dims: int | Sequence[int],
        pool_sizes: int | Sequence[int],
        dropout: float | Sequence[float] = 0.0,
    ) -> None:
        super().__init__()
        self._dims = [input_dim, *per_layer("output_dims", output_dims, num_layers)]
        pools = per_layer("pool_sizes", pool_sizes, num_layers)
        self._linear_layers = nn.ModuleList(
            nn.Linear(self._dims[depth], self._dims[depth + 1] * pool) for depth, pool in enumerate(pools)
        )
        self._dropout = nn.ModuleList(map(Dropout, per_layer("dropout", dropout, num_layers)))

    def get_input_dim(self) -> int:
        return self._dims[0]

    def get_output_dim(self) -> int:
        return self._dims[-1]

    def forward(self, inputs: Tensor) -> Tensor:
        for linear, size, dropout in zip(self._linear_layers, self._dims[1:], self._dropout, strict=True):
            inputs = dropout(linear(inputs).unflatten(-1, (size, -1)).amax(-1))
        return inputs
