"""The vectors that spaCy gave its tokens."""

from typing import Any, override

import numpy as np
import torch

from allentrain.common.checks import ConfigurationError
from allentrain.data.token_indexers.token_indexer import IndexedTokenList, TokenIndexer
from allentrain.data.tokenizers import Token
from allentrain.data.vocabulary import TokenCounts, Vocabulary


@TokenIndexer.register("spacy")
class SpacyTokenIndexer(TokenIndexer):
    """Gives spaCy's vector of each token, for the `pass_through` embedder. The tokenizer needs `keep_spacy_tokens`.

    Args:
        hidden_dim: The size of those vectors, which depends on spaCy's pipeline.
    """

    def __init__(self, hidden_dim: int = 96, token_min_padding_length: int = 0) -> None:
        super().__init__(token_min_padding_length)
        self._hidden_dim = hidden_dim

    @override
    def count_vocab_items(self, token: Token, counter: TokenCounts) -> None:
        pass

    @override
    def tokens_to_indices(self, tokens: list[Any], vocabulary: Vocabulary) -> IndexedTokenList:
        if not all(len(getattr(token, "vector", ())) == self._hidden_dim for token in tokens):
            raise ConfigurationError(
                f"The spacy indexer needs vectors of size {self._hidden_dim}, from a tokenizer with keep_spacy_tokens."
            )
        return {"tokens": [token.vector for token in tokens]}

    @override
    def get_empty_token_list(self) -> IndexedTokenList:
        return {"tokens": []}

    @override
    def as_padded_tensor_dict(
        self, tokens: IndexedTokenList, padding_lengths: dict[str, int]
    ) -> dict[str, torch.Tensor]:
        padding = [np.zeros(self._hidden_dim)] * (padding_lengths["tokens"] - len(tokens["tokens"]))
        return {"tokens": torch.from_numpy(np.array(tokens["tokens"] + padding, np.float32))}
