"""Splits raw text as a file of tokens was split, going by the words that a model knows of it."""

import unicodedata
from bisect import bisect
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple, override

import regex

from allentrain.data.tokenizers.pattern import WhitespaceTokenizer, WordTokenizer
from allentrain.data.tokenizers.tokenizer import Token, Tokenizer

_MOST_PIECES = 12
_APOSTROPHES = ("'", "’")
_LETTER = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}]]"
_CHARACTER = regex.compile(r"\X")
_HAN = regex.compile(r"\p{Han}")


def _compiled(pattern: str) -> regex.Pattern[str]:
    return regex.compile(pattern.replace(r"\w", _LETTER), regex.VERSION1 | regex.IGNORECASE)


class _Kind(NamedTuple):
    """Tokens that some corpora keep whole, and that others cut."""

    pattern: regex.Pattern[str]
    piece: str | None
    """What cutting leaves. A corpus that lacks it has not cut them. With `None`, only whole ones tell."""
    least_share: float = 0.0
    """More of the known words than this are of the kind, in a corpus that keeps them whole."""

    def is_whole_in(self, known: Collection[str]) -> bool:
        if self.piece is not None and self.piece not in known:
            return True
        return sum(1 for word in known if self.pattern.fullmatch(word)) > self.least_share * len(known)


_KINDS = {
    "link": _Kind(_compiled(r"(?:https?://|www\.)\S*[\w/=#]"), "http"),
    "site": _Kind(_compiled(r"(?:\w++[.\-]){1,8}(?:com|org|net|edu|gov)(?!\w)"), "com"),
    "address": _Kind(_compiled(r"\w[\w.+\-]{0,63}@\w+(?:[.\-]\w+)*"), "@"),
    "mention": _Kind(_compiled(r"(?<!\w)@\w+"), "@", 0.001),
    "topic": _Kind(_compiled(r"(?<!\w)#\w+"), "#", 0.001),
    "abbreviation": _Kind(_compiled(r"(?:\p{L}\.){2,12}(?!\w)"), "."),
    "number": _Kind(_compiled(r"\d++(?:[.,:/]\d++){1,8}(?!\w)"), "."),
    "firm": _Kind(_compiled(r"\w++&(?:amp;)?+\w+"), "&"),
    "compound": _Kind(_compiled(r"\w++(?:-\w+)+"), None, 0.003),
    "contraction": _Kind(_compiled(r"(?!n't)\w++(?:['’]\w+)+"), None, 0.003),
    "surname": _Kind(_compiled(r"o['’]\w{3,}"), "o"),
    "run of marks": _Kind(_compiled(r"[.!?]{2,}|([\-*=_~+])\1+"), "."),
}
_CLITIC = _compiled(r"(?:n['’]t|['’]\p{L}{1,2})(?!\w)")
_INITIAL = regex.compile(r"(?!I)\p{Lu}\.(?=\s+\p{Lu})")


class KnownWordsTokenizer(Tokenizer):
    """A known word stays whole. So does a new one of a kind that the known words show to be whole, such as `@name`."""

    def __init__(self, words: Iterable[str]) -> None:
        self._known = {_folded(word) for word in words if not word.startswith("@@")}  # Not padding and the like.
        self._whole = [kind.pattern for kind in _KINDS.values() if kind.is_whole_in(self._known)]
        self._has_initials = _KINDS["abbreviation"].pattern in self._whole
        is_by_character = all(len(word) == 1 for word in self._known) and any(map(_HAN.match, self._known))
        self._piece = _CHARACTER if is_by_character else WordTokenizer.pattern

    @override
    def tokenize(self, text: str) -> list[Token]:
        tokens = []
        for match in WhitespaceTokenizer.pattern.finditer(text):
            start = match.start()
            is_initial = self._has_initials and _INITIAL.match(text, start)
            for word in [match[0]] if is_initial else self._split(match[0]):
                tokens.append(Token(unicodedata.normalize("NFC", word), start, start + len(word)))
                start += len(word)
        return tokens

    def _split(self, stretch: str) -> Iterator[str]:
        """Of what stands between two spaces."""
        if self._piece.fullmatch(stretch) or _folded(stretch) in self._known:
            yield stretch
            return
        ends = [piece.end() for piece in self._piece.finditer(stretch)]
        start = 0
        while start < len(stretch):
            piece = bisect(ends, start)
            end = self._end_of_token(stretch, start, ends[piece : piece + _MOST_PIECES])
            yield stretch[start:end]
            start = end

    def _end_of_token(self, stretch: str, start: int, ends: list[int]) -> int:
        """`ends` are those of the next few words and marks."""
        known_end = max((end for end in ends if _folded(stretch[start:end]) in self._known), default=start)
        if known_end <= ends[0] and (cut := self._start_of_clitic(stretch, start, ends[0])):
            return cut
        if stretch[start:known_end].endswith(_APOSTROPHES):  # As in l'homme.
            return known_end
        matches = (pattern.match(stretch, start) for pattern in self._whole)
        return max(ends[0], known_end, *(match.end() for match in matches if match))

    def _start_of_clitic(self, stretch: str, start: int, word_end: int) -> int | None:
        """Where a word goes on into a known ending, such as `n't` or `'s`."""
        for place in (word_end - 1, word_end):
            clitic = _CLITIC.match(stretch, place) if place > start else None
            if clitic and _folded(clitic[0]) in self._known:
                return place
        return None


def _folded(word: str) -> str:
    return unicodedata.normalize("NFC", word).lower().replace("’", "'")
