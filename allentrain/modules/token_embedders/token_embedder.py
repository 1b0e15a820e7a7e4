"""The base class of token embedders."""

from torch import nn

from allentrain.common import Registrable


class TokenEmbedder(nn.Module, Registrable):
    """Its `forward` takes an indexer's tensors, and returns (batch, tokens, output dim)."""

    default_implementation = "embedding"

    def get_output_dim(self) -> int:
        raise NotImplementedError
