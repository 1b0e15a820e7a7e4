"""Turns tokens into ids."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.data.token_indexers.characters import TokenCharactersIndexer
    from allentrain.data.token_indexers.pretrained import (
        PretrainedTransformerIndexer,
        PretrainedTransformerMismatchedIndexer,
    )
    from allentrain.data.token_indexers.single_id import SingleIdTokenIndexer
    from allentrain.data.token_indexers.spacy import SpacyTokenIndexer
    from allentrain.data.token_indexers.token_indexer import IndexedTokenList, TokenIndexer
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "IndexedTokenList",
    "PretrainedTransformerIndexer",
    "PretrainedTransformerMismatchedIndexer",
    "SingleIdTokenIndexer",
    "SpacyTokenIndexer",
    "TokenCharactersIndexer",
    "TokenIndexer",
]
