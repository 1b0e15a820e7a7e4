"""One id for each token."""

from typing import override

from allentrain.common.checks import ConfigurationError
from allentrain.data.token_indexers.token_indexer import IndexedTokenList, TokenIndexer
from allentrain.data.tokenizers import Token
from allentrain.data.vocabulary import TokenCounts, Vocabulary


@TokenIndexer.register("single_id")
class SingleIdTokenIndexer(TokenIndexer):
    """Gives each token one id, by looking it up in the vocabulary.

    Args:
        namespace: The part of the vocabulary that holds the tokens. With null, nothing is looked up, and the attribute
            `feature_name` is itself the id.
        lowercase_tokens: Lowercases each token before it is counted or looked up.
        start_tokens: Tokens to put before each text. They are not added to the vocabulary.
        end_tokens: Tokens to put after each text. They are not added to the vocabulary.
        feature_name: The attribute of a token to look up, such as `tag_` for the part of speech that spaCy gave it.
        default_value: Stands in where a token lacks that attribute, which is otherwise an error.
    """

    def __init__(
        self,
        namespace: str | None = "tokens",
        lowercase_tokens: bool = False,
        start_tokens: list[str] | None = None,
        end_tokens: list[str] | None = None,
        feature_name: str = "text",
        default_value: str | None = None,
        token_min_padding_length: int = 0,
    ) -> None:
        super().__init__(token_min_padding_length)
        self.namespace = namespace
        self.lowercase_tokens = lowercase_tokens
        self._start_tokens = [Token(text) for text in start_tokens or []]
        self._end_tokens = [Token(text) for text in end_tokens or []]
        self._feature_name = feature_name
        self._default_value = default_value

    @property
    def is_word_by_word(self) -> bool:
        plain = self._feature_name == "text" and not self._start_tokens and not self._end_tokens
        return plain and self.namespace is not None and type(self) is SingleIdTokenIndexer

    @override
    def count_vocab_items(self, token: Token, counter: TokenCounts) -> None:
        if self.namespace is not None and not self._is_bare_id(token):
            counter[self.namespace][self._feature(token)] += 1

    @override
    def tokens_to_indices(self, tokens: list[Token], vocabulary: Vocabulary) -> IndexedTokenList:
        return {"tokens": [self._id(token, vocabulary) for token in (*self._start_tokens, *tokens, *self._end_tokens)]}

    @override
    def get_empty_token_list(self) -> IndexedTokenList:
        return {"tokens": []}

    def _id(self, token: Token, vocabulary: Vocabulary) -> int | None:
        if self.namespace is None:
            return getattr(token, self._feature_name)
        if self._is_bare_id(token):
            return token.text_id
        return vocabulary.get_token_index(self._feature(token), self.namespace)

    def _is_bare_id(self, token: Token) -> bool:
        return token.text is None and token.text_id is not None

    def _feature(self, token: Token) -> str:
        value = getattr(token, self._feature_name, None)
        if value is None:
            value = self._default_value
        if value is None:
            raise ConfigurationError(f"The token {token} has no {self._feature_name}. Set the indexer's default_value.")
        return value.lower() if self.lowercase_tokens else value
