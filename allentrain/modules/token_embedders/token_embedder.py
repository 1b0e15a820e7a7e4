"""The base class of token embedders."""

from torch import nn

from allentrain.common import Registrable


class TokenEmbedder(nn.Module, Registrable):
    """Its `forward` takes an indexer's tensors, and returns (batch, tokens, output dim)."""

    default_implementation = "embedding"

    takes_sparse_ids = False
    """Whether its ids may be a sparse tensor. A subclass does not inherit this: see `nn.fast_paths.promises`."""

    def get_output_dim(self) -> int:
        raise NotImplementedError
