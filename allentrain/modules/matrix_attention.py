"""Scores every row of one matrix against every row of another."""

import math

import torch
from torch import Tensor, nn

from allentrain.common import Registrable
from allentrain.nn import Activation
from allentrain.nn.combination import combine_tensors_and_multiply, get_combined_dim


class MatrixAttention(nn.Module, Registrable):
    """Its `forward` takes (batch, rows 1, size) and (batch, rows 2, size), and returns (batch, rows 1, rows 2)."""

    def forward(self, matrix_1: Tensor, matrix_2: Tensor) -> Tensor:
        raise NotImplementedError


@MatrixAttention.register("dot_product")
class DotProductMatrixAttention(MatrixAttention):
    def forward(self, matrix_1: Tensor, matrix_2: Tensor) -> Tensor:
        return matrix_1 @ matrix_2.mT


@MatrixAttention.register("scaled_dot_product")
class ScaledDotProductMatrixAttention(MatrixAttention):
    def forward(self, matrix_1: Tensor, matrix_2: Tensor) -> Tensor:
        return matrix_1 @ matrix_2.mT / math.sqrt(matrix_1.size(-1))


@MatrixAttention.register("cosine")
class CosineMatrixAttention(MatrixAttention):
    def forward(self, matrix_1: Tensor, matrix_2: Tensor) -> Tensor:
        return nn.functional.normalize(matrix_1, dim=-1) @ nn.functional.normalize(matrix_2, dim=-1).mT


@MatrixAttention.register("bilinear")
class BilinearMatrixAttention(MatrixAttention):
    """x W y + b. `use_input_biases` adds a 1 to each x and y. A `label_dim` above 1 adds that second dimension."""

    def __init__(
        self,
        matrix_1_dim: int,
        matrix_2_dim: int,
        activation: Activation | None = None,
        use_input_biases: bool = False,
        label_dim: int = 1,
    ) -> None:
        super().__init__()
        shape = [label_dim] * (label_dim > 1) + [matrix_1_dim + use_input_biases, matrix_2_dim + use_input_biases]
        self._weight_matrix = nn.Parameter(torch.empty(shape))
        self._bias = nn.Parameter(torch.zeros(1))
        self._activation = activation or nn.Identity()
        self._use_input_biases = use_input_biases
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self._weight_matrix)
        nn.init.zeros_(self._bias)

    def forward(self, matrix_1: Tensor, matrix_2: Tensor) -> Tensor:
        if self._use_input_biases:
            matrix_1, matrix_2 = (nn.functional.pad(each, (0, 1), value=1.0) for each in (matrix_1, matrix_2))
        if self._weight_matrix.dim() == 3:
            matrix_1, matrix_2 = matrix_1.unsqueeze(1), matrix_2.unsqueeze(1)
        return self._activation(matrix_1 @ self._weight_matrix @ matrix_2.mT + self._bias)


@MatrixAttention.register("linear")
class LinearMatrixAttention(MatrixAttention):
    """w · [the `combination` of x and y] + b."""

    def __init__(
        self, tensor_1_dim: int, tensor_2_dim: int, combination: str = "x,y", activation: Activation | None = None
    ) -> None:
        super().__init__()
        size = get_combined_dim(combination, [tensor_1_dim, tensor_2_dim])
        self._combination = combination
        self._weight_vector = nn.Parameter(torch.empty(size))
        self._bias = nn.Parameter(torch.zeros(1))
        self._activation = activation or nn.Identity()
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = math.sqrt(6 / (len(self._weight_vector) + 1))
        nn.init.uniform_(self._weight_vector, -bound, bound)
        nn.init.zeros_(self._bias)

    def forward(self, matrix_1: Tensor, matrix_2: Tensor) -> Tensor:
        sides = [matrix_1.unsqueeze(2), matrix_2.unsqueeze(1)]
        scores = combine_tensors_and_multiply(self._combination, sides, self._weight_vector) + self._bias
        return self._activation(scores.expand(-1, matrix_1.size(1), matrix_2.size(1)))
