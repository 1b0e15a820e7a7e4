"""A sequence of tokens."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any, Self, override

import torch

from allentrain.common.checks import ConfigurationError
from allentrain.data.fields.field import SequenceField
from allentrain.data.token_indexers import IndexedTokenList, TokenIndexer
from allentrain.data.tokenizers import Token
from allentrain.data.tokenizers.tokenizer import PendingTokens
from allentrain.data.vocabulary import TokenCounts, Vocabulary

TextFieldTensors = dict[str, dict[str, torch.Tensor]]
"""For each indexer's name, the tensors that it made."""
_CHARACTERS_PER_TOKEN = 4


class TextField(SequenceField[TextFieldTensors]):
    """Tokens or plain words, and the indexers that turn them into ids, which a reader may also set later."""

    __slots__ = ("_indexed_tokens", "_token_indexers", "_tokens")

    def __init__(
        self, tokens: Sequence[Token] | Sequence[str], token_indexers: dict[str, TokenIndexer] | None = None
    ) -> None:
        if isinstance(tokens, str):
            raise TypeError("A TextField takes a list of tokens, not a string. Tokenize it first.")
        self._tokens: Any = tokens
        self._token_indexers = token_indexers
        self._indexed_tokens: dict[str, IndexedTokenList] | None = None

    @property
    def tokens(self) -> list[Token]:
        if self._holds_words():
            self._tokens = [Token(word) for word in self._tokens]
        elif isinstance(self._tokens, PendingTokens):
            self._tokens = list(self._tokens)
        return self._tokens

    @tokens.setter
    def tokens(self, tokens: list[Token]) -> None:
        self._tokens = tokens

    @property
    def words(self) -> Sequence[Any]:
        """The text of each token."""
        return self._tokens if self._holds_words() else [token.text for token in self._tokens]

    def rough_length(self) -> int:
        """For sorting, without tokenizing a text that will be tokenized with others later."""
        if isinstance(self._tokens, PendingTokens):
            return len(str(self._tokens.text)) // _CHARACTERS_PER_TOKEN
        return len(self)

    def _holds_words(self) -> bool:
        return len(self._tokens) > 0 and isinstance(self._tokens[0], str)

    @property
    def token_indexers(self) -> dict[str, TokenIndexer]:
        if self._token_indexers is None:
            raise ConfigurationError(
                "A TextField has no token indexers. Set them in the reader's apply_token_indexers."
            )
        return self._token_indexers

    @token_indexers.setter
    def token_indexers(self, token_indexers: dict[str, TokenIndexer]) -> None:
        self._token_indexers = token_indexers

    @override
    def count_vocab_items(self, counter: TokenCounts) -> None:
        for indexer in self.token_indexers.values():
            for token in self.tokens:
                indexer.count_vocab_items(token, counter)

    @override
    def index(self, vocab: Vocabulary) -> None:
        indexers = self.token_indexers.items()
        self._indexed_tokens = {name: indexer.tokens_to_indices(self.tokens, vocab) for name, indexer in indexers}

    @override
    def get_padding_lengths(self) -> dict[str, int]:
        return {
            f"{name}___{key}": length
            for name, indexed in self._indexed().items()
            for key, length in self.token_indexers[name].get_padding_lengths(indexed).items()
        }

    @override
    def as_tensor(self, padding_lengths: dict[str, int]) -> TextFieldTensors:
        tensors = {}
        for name, indexed in self._indexed().items():
            prefix = f"{name}___"
            lengths = {
                key.removeprefix(prefix): size for key, size in padding_lengths.items() if key.startswith(prefix)
            }
            tensors[name] = self.token_indexers[name].as_padded_tensor_dict(indexed, lengths)
        return tensors

    def _indexed(self) -> dict[str, IndexedTokenList]:
        if self._indexed_tokens is None:
            raise ConfigurationError("A TextField must be indexed with a vocabulary before it becomes a tensor.")
        return self._indexed_tokens

    @override
    def batch_tensors(self, tensor_list: list[TextFieldTensors]) -> TextFieldTensors:
        return {
            name: {key: torch.stack([text[name][key] for text in tensor_list]) for key in tensors}
            for name, tensors in tensor_list[0].items()
        }

    @override
    def empty_field(self) -> "TextField":
        empty = TextField([], self._token_indexers)
        empty._indexed_tokens = {name: indexer.get_empty_token_list() for name, indexer in self.token_indexers.items()}
        return empty

    @override
    def sequence_length(self) -> int:
        return len(self._tokens)

    @override
    def human_readable_repr(self) -> list[str]:
        return [str(word) for word in self.words]

    @override
    def duplicate(self) -> Self:
        # The indexers are shared, as they may hold a whole tokenizer.
        return deepcopy(self, {id(self._token_indexers): self._token_indexers})

    def __iter__(self) -> Iterator[Token]:
        return iter(self.tokens)

    def __getitem__(self, index: int) -> Token:
        return self.tokens[index]

    def __repr__(self) -> str:
        return f"TextField({self.human_readable_repr()})"
