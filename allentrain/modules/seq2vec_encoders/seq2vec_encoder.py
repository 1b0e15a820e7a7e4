"""The base class of encoders that pool a sequence."""

from torch import nn

from allentrain.common import Registrable


class Seq2VecEncoder(nn.Module, Registrable):
    """Its `forward` takes (batch, tokens, input dim) and a mask, and returns (batch, output dim)."""

    # Promises, which a subclass does not inherit: see `nn.fast_paths.promises`.
    reads_first_token_only = False
    """If so, a model can spare its embedder the work for the other tokens."""
    has_no_dropout = False
    """If so, equal sequences get equal vectors in training too, and need be encoded only once."""

    def __init__(self, stateful: bool = False) -> None:
        super().__init__()
        self.stateful = stateful

    def get_input_dim(self) -> int:
        raise NotImplementedError

    def get_output_dim(self) -> int:
        raise NotImplementedError
