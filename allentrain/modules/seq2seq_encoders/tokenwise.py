"""Encoders that treat each token alone."""

from typing import Annotated, override

from torch import Tensor

from allentrain.common import After
from allentrain.modules.feedforward import FeedForward
from allentrain.modules.seq2seq_encoders.seq2seq_encoder import Seq2SeqEncoder


@Seq2SeqEncoder.register("pass_through")
class PassThroughEncoder(Seq2SeqEncoder):
    """Leaves each token's vector as it is, and zeroes the padding.

    Args:
        input_dim: The size of each token's vector, coming in and going out.
    """

    def __init__(self, input_dim: int) -> None:
        super().__init__()
        self._input_dim = input_dim

    @override
    def get_input_dim(self) -> int:
        return self._input_dim

    @override
    def get_output_dim(self) -> int:
        return self._input_dim

    def forward(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        return inputs if mask is None else inputs * mask.unsqueeze(-1)


@Seq2SeqEncoder.register("feedforward")
class FeedForwardEncoder(PassThroughEncoder):
    """Transforms each token's vector alone, with no view of its neighbours.

    Args:
        feedforward: The layers that every token's vector goes through.
    """

    def __init__(self, feedforward: Annotated[FeedForward, After()]) -> None:
        super().__init__(feedforward.get_input_dim())
        self._feedforward = feedforward

    @override
    def get_output_dim(self) -> int:
        return self._feedforward.get_output_dim()

    def forward(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        return super().forward(self._feedforward(inputs), mask)
