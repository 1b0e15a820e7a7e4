"""A token for each character or byte."""

from collections.abc import Sequence
from typing import override

from allentrain.data.tokenizers.tokenizer import Token, Tokenizer


@Tokenizer.register("character")
class CharacterTokenizer(Tokenizer):
    """A token for each character or byte, white space too.

    Args:
        byte_encoding: Splits into the bytes of this encoding, such as `utf-8`. A byte needs no vocabulary, as its id is
            its value plus one.
        lowercase_characters: Lowercases the text first.
        start_tokens: Tokens to put before each text. A number among them is an id.
        end_tokens: Tokens to put after each text. A number among them is an id.
    """

    def __init__(
        self,
        byte_encoding: str | None = None,
        lowercase_characters: bool = False,
        start_tokens: list[str | int] | None = None,
        end_tokens: list[str | int] | None = None,
    ) -> None:
        self._byte_encoding = byte_encoding
        self._lowercase = lowercase_characters
        self._start_tokens = start_tokens or []
        self._end_tokens = end_tokens or []

    @override
    def tokenize(self, text: str) -> list[Token]:
        if self._byte_encoding:
            encoded = (text.lower() if self._lowercase else text).encode(self._byte_encoding)
            tokens = [Token(text_id=byte + 1) for byte in encoded]
        else:
            # One at a time, as a lowercase form can be longer and would shift the offsets.
            forms = map(str.lower, text) if self._lowercase else text
            tokens = [Token(character, start, start + 1) for start, form in enumerate(forms) for character in form]
        return [*map(_marker, self._start_tokens), *tokens, *map(_marker, self._end_tokens)]

    @override
    def tokenize_for_field(self, text: str) -> Sequence[Token] | Sequence[str]:
        is_plain = not (self._byte_encoding or self._start_tokens or self._end_tokens)
        if is_plain and type(self).tokenize is CharacterTokenizer.tokenize:
            return list("".join(map(str.lower, text)) if self._lowercase else text)
        return self.tokenize(text)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)


def _marker(marker: str | int) -> Token:
    return Token(text_id=marker) if isinstance(marker, int) else Token(marker)
