"""The base class of encoders that pool a sequence."""

from torch import nn

from allentrain.common import Registrable


class Seq2VecEncoder(nn.Module, Registrable):
    """Its `forward` takes (batch, tokens, input dim) and a mask, and returns (batch, output dim)."""

    reads_first_token_only = False
    """If so, and if the class is one of ours, a model can spare its embedder the work for the other tokens."""

    def __init__(self, stateful: bool = False) -> None:
        super().__init__()
        self.stateful = stateful

    def get_input_dim(self) -> int:
        raise NotImplementedError

    def get_output_dim(self) -> int:
        raise NotImplementedError
