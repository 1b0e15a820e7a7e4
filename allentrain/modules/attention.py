"""Scores the rows of a matrix against one vector."""

import math

import torch
from torch import Tensor, nn

from allentrain.common import Registrable
from allentrain.modules import matrix_attention
from allentrain.nn import Activation
from allentrain.nn.util import masked_softmax


class Attention(nn.Module, Registrable):
    """Scores the rows of a matrix against one vector.

    It takes (batch, size) and (batch, rows, size), and gives (batch, rows). A subclass writes `_forward_internal`.

    Args:
        normalize: Turns the scores into weights that sum to 1 over the unmasked rows, by a softmax.
    """

    def __init__(self, normalize: bool = True) -> None:
        super().__init__()
        self._normalize = normalize

    def forward(self, vector: Tensor, matrix: Tensor, matrix_mask: Tensor | None = None) -> Tensor:
        scores = self._forward_internal(vector, matrix)
        return masked_softmax(scores, matrix_mask) if self._normalize else scores

    def _forward_internal(self, vector: Tensor, matrix: Tensor) -> Tensor:
        """By default, a matrix attention that the class also inherits from, on a matrix of one row."""
        return super().forward(vector.unsqueeze(1), matrix).squeeze(1)


@Attention.register("dot_product")
class DotProductAttention(Attention, matrix_attention.DotProductMatrixAttention):
    """Scores a row by its dot product with the vector."""


@Attention.register("cosine")
class CosineAttention(Attention, matrix_attention.CosineMatrixAttention):
    """Scores a row by the cosine of its angle with the vector."""


@Attention.register("scaled_dot_product")
class ScaledDotProductAttention(DotProductAttention):
    """The dot product, scaled down so that it does not grow with the vectors' size.

    Args:
        scaling_factor: Scores are divided by its square root. Unset, it is the vectors' size.
    """

    def __init__(self, scaling_factor: int | None = None, normalize: bool = True) -> None:
        super().__init__(normalize)
        self.scaling_factor = scaling_factor

    def _forward_internal(self, vector: Tensor, matrix: Tensor) -> Tensor:
        return super()._forward_internal(vector, matrix) / math.sqrt(self.scaling_factor or matrix.size(-1))


@Attention.register("bilinear")
class BilinearAttention(Attention, matrix_attention.BilinearMatrixAttention):
    """Scores the vector x and a row y as x W y + b, with a learned W and b.

    Args:
        vector_dim: The size of the vector, x.
        matrix_dim: The size of each row, y.
    """

    def __init__(
        self, vector_dim: int, matrix_dim: int, activation: Activation | None = None, normalize: bool = True
    ) -> None:
        matrix_attention.BilinearMatrixAttention.__init__(self, vector_dim, matrix_dim, activation)
        self._normalize = normalize


@Attention.register("linear")
class LinearAttention(Attention, matrix_attention.LinearMatrixAttention):
    """Scores the vector x and a row y by a learned linear function of their `combination`."""

    def __init__(
        self,
        tensor_1_dim: int,
        tensor_2_dim: int,
        combination: str = "x,y",
        activation: Activation | None = None,
        normalize: bool = True,
    ) -> None:
        matrix_attention.LinearMatrixAttention.__init__(self, tensor_1_dim, tensor_2_dim, combination, activation)
        self._normalize = normalize


@Attention.register("additive")
class AdditiveAttention(Attention):
    """Scores the vector x and a row y as v · tanh(W x + U y), with a learned v, W and U (Bahdanau et al. 2015).

    Args:
        vector_dim: The size of the vector, x, and also of the hidden layer.
        matrix_dim: The size of each row, y.
    """

    def __init__(self, vector_dim: int, matrix_dim: int, normalize: bool = True) -> None:
        super().__init__(normalize)
        self._w_matrix = nn.Parameter(nn.init.xavier_uniform_(torch.empty(vector_dim, vector_dim)))
        self._u_matrix = nn.Parameter(nn.init.xavier_uniform_(torch.empty(matrix_dim, vector_dim)))
        self._v_vector = nn.Parameter(nn.init.xavier_uniform_(torch.empty(vector_dim, 1)))

    def _forward_internal(self, vector: Tensor, matrix: Tensor) -> Tensor:
        hidden = (vector @ self._w_matrix).unsqueeze(1) + matrix @ self._u_matrix
        return (hidden.tanh() @ self._v_vector).squeeze(2)
