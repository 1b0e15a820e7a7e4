"""Which labels are the same to a person, and which only look alike."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

# Codes and section numbers are left alone: 007 need not be 7, nor 1.10 be 1.1.
_PLAIN_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.0*)?|0?\.[0-9]+|[0-9]\.[0-9]+[eE][-+][0-9]{2})")
_ANY_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+][0-9]{2})?")
_MINUS_SIGN = "\N{MINUS SIGN}"


def meaning_of(label: str) -> str:
    """The same for spellings of one number, such as `1`, `+1` and `1.0`, and for Unicode's spellings of one word."""
    return _as_number(label, _PLAIN_NUMBER) or unicodedata.normalize("NFC", label)


def bare_spelling(label: str) -> str:
    """The same for labels that differ only by case, spaces or idle zeros, which may or may not be meant."""
    return _as_number(label, _ANY_NUMBER) or "".join(unicodedata.normalize("NFC", label).casefold().split())


def spelling_among(label: str, known: Iterable[str]) -> str | None:
    """The first of `known` that means the same."""
    meaning = meaning_of(label)
    return next((other for other in known if meaning_of(other) == meaning), None)


def how_they_differ(label: str) -> str:
    """From another label of the same `bare_spelling`."""
    return "only by zeros" if _as_number(label, _ANY_NUMBER) else "only by case or spaces"


def _as_number(label: str, pattern: re.Pattern[str]) -> str | None:
    text = label.replace(_MINUS_SIGN, "-")
    if not pattern.fullmatch(text):
        return None
    digits = format(Decimal(text), "f")
    if "." in digits:
        digits = digits.rstrip("0").rstrip(".")
    return "0" if digits == "-0" else digits
