"""Tokenizers whose tokens are the matches of a regular expression."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any, ClassVar, override

import regex

from allentrain.data.tokenizers.tokenizer import Token, Tokenizer


class PatternTokenizer(Tokenizer):
    """Its tokens are the matches of `pattern`."""

    pattern: ClassVar[Any]

    def _split(self, text: str) -> list[str]:
        return self.pattern.findall(text)

    @override
    def tokenize(self, text: str) -> list[Token]:
        matches = self.pattern.finditer(text)
        return [Token(word, *match.span()) for word, match in zip(self._split(text), matches, strict=True)]

    @override
    def tokenize_for_field(self, text: str) -> Sequence[Token] | Sequence[str]:
        # A subclass's own tokenize must not be bypassed.
        return self._split(text) if type(self).tokenize is PatternTokenizer.tokenize else self.tokenize(text)


@Tokenizer.register("whitespace")
@Tokenizer.register("just_spaces")
class WhitespaceTokenizer(PatternTokenizer):
    """Splits at white space, for text that is already tokenized."""

    pattern = re.compile(r"\S+")

    @override
    def _split(self, text: str) -> list[str]:
        return text.split()


@Tokenizer.register("letters_digits")
class LettersDigitsTokenizer(PatternTokenizer):
    """Runs of letters, runs of digits, and every other visible character by itself."""

    pattern = re.compile(r"\d+|[^\W\d_]+|\S")


@Tokenizer.register("words")
class WordTokenizer(PatternTokenizer):
    """Words of any script, with their accents and vowel signs; each Han character, kana or symbol by itself.

    Tokens are in Unicode's composed form, so that both ways to store "é" are one word.
    """

    pattern = regex.compile(r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]+|(?=\S)\X", regex.VERSION1)
    _ascii_pattern = re.compile(r"\w+|\S", re.ASCII)

    @override
    def _split(self, text: str) -> list[str]:
        if text.isascii():  # The same tokens, sooner.
            return self._ascii_pattern.findall(text)
        return [unicodedata.normalize("NFC", word) for word in self.pattern.findall(text)]
