"""Encoders one after another."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, override

from torch import Tensor

from allentrain.common import After
from allentrain.common.checks import ConfigurationError, check_dimensions_match
from allentrain.modules.seq2seq_encoders.seq2seq_encoder import Seq2SeqEncoder


@Seq2SeqEncoder.register("compose")
class ComposeEncoder(Seq2SeqEncoder):
    """Runs several encoders, one after another.

    Args:
        encoders: In the order in which they run. Each one's input size must be the output size of the one before.
    """

    def __init__(self, encoders: Annotated[Sequence[Seq2SeqEncoder], After()]) -> None:
        super().__init__()
        if not encoders:
            raise ConfigurationError("encoders must not be empty.")
        self.encoders = encoders
        for number, encoder in enumerate(encoders):
            self.add_module(f"encoder{number}", encoder)
        for number, (before, after) in enumerate(pairwise(encoders)):
            check_dimensions_match(
                after.get_input_dim(),
                before.get_output_dim(),
                f"encoders.{number + 1}'s input size",
                f"encoders.{number}'s output size",
            )

    @override
    def get_input_dim(self) -> int:
        return self.encoders[0].get_input_dim()

    @override
    def get_output_dim(self) -> int:
        return self.encoders[-1].get_output_dim()

    @override
    def is_bidirectional(self) -> bool:
        return self.encoders[-1].is_bidirectional()

    def forward(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor:
        for encoder in self.encoders:
            inputs = encoder(inputs, mask)
        return inputs
