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
    """Scores two rows by their dot product."""

    def forward(self, matrix_1: Tensor, matrix_2: Tensor) -> Tensor:
        return matrix_1 @ matrix_2.mT


@MatrixAttention.register("scaled_dot_product")
class ScaledDotProductMatrixAttention(MatrixAttention):
    """Scores two rows by their dot product, divided by the square root of their size."""

    def forward(self, matrix_1: Tensor, matrix_2: Tensor) -> Tensor:
        return matrix_1 @ matrix_2.mT / math.sqrt(matrix_1.size(-1))


@MatrixAttention.register("cosine")
class CosineMatrixAttention(MatrixAttention):
    """Scores two rows by the cosine of the angle between them."""

    def forward(self, matrix_1: Tensor, matrix_2: Tensor) -> Tensor:
        return nn.functional.normalize(matrix_1, dim=-1) @ nn.functional.normalize(matrix_2, dim=-1).mT


@MatrixAttention.register("bilinear")
class BilinearMatrixAttention(MatrixAttention):
    """Scores the rows x and y as x W y + b, with a learned W and b.

    Args:
        matrix_1_dim: The size of the first matrix's rows, x.
        matrix_2_dim: The size of the second matrix's rows, y.
        activation: Applied to each score. Unset, there is none.
        use_input_biases: Appends a 1 to each x and y, so that the score also has terms for x alone and y alone
            (biaffine attention).
        label_dim: How many scores a pair gets, each with its own W. Above 1, the result is (batch, labels, rows 1, rows
            2).
    """

    def __init__(
        self,
        matrix_1_dim: int,
        matrix_2_dim: int,
        activation: Activation | None = None,
        use_input_biases: bool = False,
        label_dim: int = 1,
    ) -> None:
        super().__init__()
        shape = [matrix_1_dim, matrix_2_dim]
        if use_input_biases:
            shape = [size + 1 for size in shape]
        if label_dim > 1:
            shape = [label_dim, *shape]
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
            matrix_1 = nn.functional.pad(matrix_1, (0, 1), value=1.0)
            matrix_2 = nn.functional.pad(matrix_2, (0, 1), value=1.0)
        if self._weight_matrix.dim() == 3:
            matrix_1, matrix_2 = matrix_1.unsqueeze(1), matrix_2.unsqueeze(1)
        return self._activation(matrix_1 @ self._weight_matrix @ matrix_2.mT + self._bias)


@MatrixAttention.register("linear")
class LinearMatrixAttention(MatrixAttention):
    """Scores the rows x and y by a learned linear function of their `combination`.

    Args:
        tensor_1_dim: The size of the first input's vectors, x.
        tensor_2_dim: The size of the second input's vectors, y.
        combination: The vectors that are joined and scored, separated by commas, as in `x,y,x*y`. Each is `x`, `y`, or
            the two with `+`, `-`, `*` or `/` between them.
        activation: Applied to each score. Unset, there is none.
    """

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
