"""The base class of sequence encoders."""

from torch import nn

from allentrain.common import Registrable


class Seq2SeqEncoder(nn.Module, Registrable):
    """Its `forward` takes (batch, tokens, input dim) and a mask, and returns (batch, tokens, output dim)."""

    def __init__(self, stateful: bool = False) -> None:
        super().__init__()
        self.stateful = stateful

    def get_input_dim(self) -> int:
        raise NotImplementedError

    def get_output_dim(self) -> int:
        raise NotImplementedError

    def is_bidirectional(self) -> bool:
        """Whether the second half of each output comes from reading backwards."""
        return False
