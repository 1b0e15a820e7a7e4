"""The sum or the mean of a sequence's vectors."""

from typing import override

from torch import Tensor

from allentrain.modules.seq2vec_encoders.seq2vec_encoder import Seq2VecEncoder
from allentrain.nn.util import mask_or_ones


@Seq2VecEncoder.register("bag_of_embeddings")
@Seq2VecEncoder.register("boe")
class BagOfEmbeddingsEncoder(Seq2VecEncoder):
    """The sum of the tokens' vectors, which takes no account of their order.

    Args:
        embedding_dim: The size of each token's vector, and so of the result.
        averaged: Divides the sum by the number of tokens, so that a text's length does not change its scale.
    """

    has_no_dropout = True
    is_replayable = True

    def __init__(self, embedding_dim: int, averaged: bool = False) -> None:
        super().__init__()
        self._embedding_dim = embedding_dim
        self._averaged = averaged

    @override
    def get_input_dim(self) -> int:
        return self._embedding_dim

    @override
    def get_output_dim(self) -> int:
        return self._embedding_dim

    def forward(self, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        weights = mask_or_ones(mask, tokens).to(tokens.dtype)
        if self._averaged:
            weights = weights / weights.sum(1, keepdim=True).clamp(min=1)
        return (weights.unsqueeze(1) @ tokens).squeeze(1)
