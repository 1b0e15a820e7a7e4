"""Turns one indexer's ids into vectors."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.modules.token_embedders.characters import TokenCharactersEncoder
    from allentrain.modules.token_embedders.embedding import Embedding
    from allentrain.modules.token_embedders.plain import (
        BagOfWordCountsTokenEmbedder,
        EmptyEmbedder,
        PassThroughTokenEmbedder,
    )
    from allentrain.modules.token_embedders.pretrained import (
        PretrainedTransformerEmbedder,
        PretrainedTransformerMismatchedEmbedder,
    )
    from allentrain.modules.token_embedders.token_embedder import TokenEmbedder
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "BagOfWordCountsTokenEmbedder",
    "Embedding",
    "EmptyEmbedder",
    "PassThroughTokenEmbedder",
    "PretrainedTransformerEmbedder",
    "PretrainedTransformerMismatchedEmbedder",
    "TokenCharactersEncoder",
    "TokenEmbedder",
]
