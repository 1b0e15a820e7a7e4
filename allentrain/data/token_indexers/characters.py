"""A list of character ids for each token."""

import numpy as np
import torch
from typing_extensions import override

from allentrain.common.checks import DataError
from allentrain.common.limits import MAX_WORD_LENGTH
from allentrain.data.ragged import Ragged
from allentrain.data.token_indexers.token_indexer import IndexedTokenList, TokenIndexer
from allentrain.data.token_indexers.word_table import padded_characters
from allentrain.data.tokenizers import CharacterTokenizer, Token
from allentrain.data.vocabulary import TokenCounts, Vocabulary


@TokenIndexer.register("characters")
class TokenCharactersIndexer(TokenIndexer):
    """Gives a (tokens, characters) tensor, at least `min_padding_length` characters wide.

    Past 512 characters it is a sparse tensor, so that one long word does not widen all the others in memory.
    """

    def __init__(
        self,
        namespace: str = "token_characters",
        character_tokenizer: CharacterTokenizer | None = None,
        start_tokens: list[str] | None = None,
        end_tokens: list[str] | None = None,
        min_padding_length: int = 0,
        token_min_padding_length: int = 0,
    ) -> None:
        super().__init__(token_min_padding_length)
        self._namespace = namespace
        self._character_tokenizer = character_tokenizer or CharacterTokenizer()
        self._start_tokens = [Token(text) for text in start_tokens or []]
        self._end_tokens = [Token(text) for text in end_tokens or []]
        self._min_padding_length = min_padding_length

    @property
    def is_word_by_word(self) -> bool:
        return not self._start_tokens and not self._end_tokens and type(self) is TokenCharactersIndexer

    @override
    def count_vocab_items(self, token: Token, counter: TokenCounts) -> None:
        if len(token.ensure_text()) > MAX_WORD_LENGTH:  # Indexing refuses it, and can tell its line.
            return
        for character in self._character_tokenizer.tokenize(token.ensure_text()):
            if character.text_id is None:
                counter[self._namespace][character.ensure_text()] += 1

    @override
    def tokens_to_indices(self, tokens: list[Token], vocabulary: Vocabulary) -> IndexedTokenList:
        def ids(token: Token) -> list[int]:
            if (length := len(token.ensure_text())) > MAX_WORD_LENGTH:
                raise DataError(f"a word may have at most {MAX_WORD_LENGTH:,} characters, not {length:,}.")
            return [
                vocabulary.get_token_index(each.ensure_text(), self._namespace)
                if each.text_id is None
                else each.text_id
                for each in self._character_tokenizer.tokenize(token.ensure_text())
            ]

        return {"token_characters": [ids(token) for token in (*self._start_tokens, *tokens, *self._end_tokens)]}

    @override
    def get_empty_token_list(self) -> IndexedTokenList:
        return {"token_characters": []}

    @override
    def get_padding_lengths(self, indexed_tokens: IndexedTokenList) -> dict[str, int]:
        width = max(1, self._min_padding_length, *map(len, indexed_tokens["token_characters"]))
        return {**super().get_padding_lengths(indexed_tokens), "num_token_characters": width}

    @override
    def as_padded_tensor_dict(
        self, tokens: IndexedTokenList, padding_lengths: dict[str, int]
    ) -> dict[str, torch.Tensor]:
        words = tokens["token_characters"]
        rows = np.arange(padding_lengths["token_characters"]).clip(max=len(words))
        spellings = Ragged.from_rows([*words, []])
        return {"token_characters": padded_characters(spellings, rows, padding_lengths["num_token_characters"])}
