"""Tokens, and the base classes of what splits text."""

from collections.abc import Sequence
from dataclasses import dataclass

from allentrain.common import Registrable
from allentrain.common.config import defaults

SEPARATOR_TOKEN = "@@SEPARATOR@@"


@dataclass(slots=True, repr=False)
class Token:
    """A piece of text. `idx` and `idx_end` are its character offsets; `text_id`, if set, bypasses the vocabulary."""

    text: str | None = None
    idx: int | None = None
    idx_end: int | None = None
    lemma_: str | None = None
    pos_: str | None = None
    tag_: str | None = None
    dep_: str | None = None
    ent_type_: str | None = None
    text_id: int | None = None
    type_id: int | None = None

    def ensure_text(self) -> str:
        if self.text is None:
            raise ValueError("This token has no text.")
        return self.text

    def to_json(self) -> str | None:
        return self.text

    def __repr__(self) -> str:
        return str(self.text)


class PendingTokens(Sequence[Token]):
    """A text, or a pair, that is tokenized when someone looks at it. A dataset does not, and tokenizes many at once."""

    text: str | tuple[str, str]


class Tokenizer(Registrable):
    """Splits a text into tokens."""

    default_implementation = "words"

    @staticmethod
    def default() -> "Tokenizer":
        """`words` or, while an archive is loaded, what the default was when it was trained."""
        return Tokenizer.from_params(defaults.current()["tokenizer"])

    def tokenize(self, text: str) -> list[Token]:
        raise NotImplementedError

    def batch_tokenize(self, texts: list[str]) -> list[list[Token]]:
        return [self.tokenize(text) for text in texts]

    def tokenize_for_field(self, text: str) -> Sequence[Token] | Sequence[str]:
        """The tokens for a `TextField`: plain strings, which are much cheaper, if they hold all that indexers use."""
        return self.tokenize(text)

    def tokenize_pair(self, first: str, second: str) -> Sequence[Token]:
        """Two texts as one sequence."""
        return [*self.tokenize(first), Token(SEPARATOR_TOKEN), *self.tokenize(second)]

    def add_special_tokens(self, tokens1: list[Token], tokens2: list[Token] | None = None) -> list[Token]:
        return tokens1 + (tokens2 or [])

    def num_special_tokens_for_sequence(self) -> int:
        return 0

    def num_special_tokens_for_pair(self) -> int:
        return 0


class SentenceSplitter(Registrable):
    """Splits a text into sentences."""

    default_implementation = "spacy"

    def split_sentences(self, text: str) -> list[str]:
        raise NotImplementedError

    def batch_split_sentences(self, texts: Sequence[str]) -> list[list[str]]:
        return list(map(self.split_sentences, texts))
