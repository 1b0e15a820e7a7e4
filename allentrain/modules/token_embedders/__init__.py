"""Turns one indexer's ids into vectors."""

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
