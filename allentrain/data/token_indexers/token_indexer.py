"""The base class of token indexers."""

from collections.abc import Callable
from typing import Any

import torch

from allentrain.common import Registrable
from allentrain.data.token_indexers.word_table import IdTable, WordTable
from allentrain.data.tokenizers import Token
from allentrain.data.vocabulary import TokenCounts, Vocabulary

IndexedTokenList = dict[str, list[Any]]


class TokenIndexer(Registrable):
    """Says which strings of a token go into the vocabulary, and turns tokens into named lists of ids.

    Args:
        token_min_padding_length: Pads each batch to at least this many tokens, as a convolution with a wide filter
            needs.
    """

    default_implementation = "single_id"

    def __init__(self, token_min_padding_length: int = 0) -> None:
        self._token_min_padding_length = token_min_padding_length

    def count_vocab_items(self, token: Token, counter: TokenCounts) -> None:
        raise NotImplementedError

    def tokens_to_indices(self, tokens: list[Token], vocabulary: Vocabulary) -> IndexedTokenList:
        raise NotImplementedError

    def indices_to_tokens(self, indexed_tokens: IndexedTokenList, vocabulary: Vocabulary) -> list[Token]:
        raise NotImplementedError

    def get_empty_token_list(self) -> IndexedTokenList:
        raise NotImplementedError

    @property
    def is_word_by_word(self) -> bool:
        """Whether each token gets one entry, from its text alone. Each distinct word is then indexed only once."""
        return False

    def word_table(self, tokens: list[Token], vocabulary: Vocabulary) -> WordTable:
        """For an indexer that works word by word, and these distinct words. This default is for one id a word."""
        [(key, ids)] = self.tokens_to_indices(tokens, vocabulary).items()
        min_lengths = self.get_padding_lengths(self.get_empty_token_list())
        return IdTable(key, ids, min_lengths[key])

    @property
    def column_for_pending_tokens(self) -> Callable[[Any], Any] | None:
        """The class of column, if it has one, in which a dataset tokenizes many pending texts at once."""
        return None

    def get_padding_lengths(self, indexed_tokens: IndexedTokenList) -> dict[str, int]:
        # Never 0, which no encoder accepts.
        shortest = max(1, getattr(self, "_token_min_padding_length", 0))
        return {name: max(len(values), shortest) for name, values in indexed_tokens.items()}

    def as_padded_tensor_dict(
        self, tokens: IndexedTokenList, padding_lengths: dict[str, int]
    ) -> dict[str, torch.Tensor]:
        tensors = {}
        for name, values in tokens.items():
            is_mask = isinstance(values[0], bool) if values else name.endswith("mask")
            padded = values + [0] * (padding_lengths[name] - len(values))
            tensors[name] = torch.tensor(padded, dtype=torch.bool if is_mask else torch.long)
        return tensors

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)
