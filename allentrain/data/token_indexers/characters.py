"""A list of character ids for each token."""

from typing import override

import numpy as np
import torch

from allentrain.common.checks import DataError
from allentrain.common.limits import MAX_WORD_LENGTH
from allentrain.data.ragged import Ints, Ragged
from allentrain.data.token_indexers.token_indexer import IndexedTokenList, TokenIndexer
from allentrain.data.token_indexers.word_table import WordTable
from allentrain.data.tokenizers import CharacterTokenizer, Token
from allentrain.data.vocabulary import TokenCounts, Vocabulary
from allentrain.nn.sparse_ids import sparse_ids

MAX_DENSE_WIDTH = 512


@TokenIndexer.register("characters")
class TokenCharactersIndexer(TokenIndexer):
    """Gives the ids of each token's characters, as a (tokens, characters) tensor.

    Past 512 characters it is a sparse tensor, so that one long word does not widen all the others in memory.

    Args:
        namespace: The part of the vocabulary that holds the characters.
        character_tokenizer: Splits a token into characters. It can lowercase them, use bytes, or mark each word's start
            and end.
        start_tokens: Tokens to put before each text, which are spelt out as the others are.
        end_tokens: Tokens to put after each text, which are spelt out as the others are.
        min_padding_length: Pads each token to at least this many characters, as a convolution with a wide filter needs.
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
        marked = (*self._start_tokens, *tokens, *self._end_tokens)
        return {"token_characters": [self._spelling(token.ensure_text(), vocabulary) for token in marked]}

    def _spelling(self, word: str, vocabulary: Vocabulary) -> list[int]:
        if len(word) > MAX_WORD_LENGTH:
            raise DataError(f"a word may have at most {MAX_WORD_LENGTH:,} characters, not {len(word):,}.")
        ids = []
        for character in self._character_tokenizer.tokenize(word):
            if character.text_id is None:
                ids.append(vocabulary.get_token_index(character.ensure_text(), self._namespace))
            else:
                ids.append(character.text_id)
        return ids

    @override
    def word_table(self, tokens: list[Token], vocabulary: Vocabulary) -> WordTable:
        spellings = self.tokens_to_indices(tokens, vocabulary)["token_characters"]
        least = self.get_padding_lengths(self.get_empty_token_list())
        return SpellingTable(spellings, least["token_characters"], least["num_token_characters"])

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


class SpellingTable(WordTable):
    """Each distinct word's character ids."""

    def __init__(self, spellings: list[list[int]], min_length: int, min_width: int) -> None:
        super().__init__(Ragged.from_rows([*spellings, []]), len(spellings), min_length)
        self._min_width = min_width

    @override
    def tensors(self, words: Ints) -> dict[str, torch.Tensor]:
        return {"token_characters": padded_characters(self.entries, words, self._min_width)}


def padded_characters(spellings: Ragged, words: Ints, min_width: int) -> torch.Tensor:
    """The rows `words` of `spellings`, padded to the longest. Past `MAX_DENSE_WIDTH`, the padding is not stored."""
    lengths = (spellings.offsets[words + 1] - spellings.offsets[words]).ravel()
    width = max(min_width, int(lengths.max()))
    if width <= MAX_DENSE_WIDTH:
        return torch.from_numpy(spellings.padded(words, min_width))
    owners = np.repeat(np.arange(words.size), lengths)
    starts = lengths.cumsum() - lengths
    places = np.arange(len(owners)) - starts[owners]
    indices = np.stack([*np.unravel_index(owners, words.shape), places])
    ids = spellings.joined(words.ravel())
    return sparse_ids(torch.from_numpy(indices), torch.from_numpy(ids), (*words.shape, width))
