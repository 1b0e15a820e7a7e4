"""What a column of a file's sample seems to hold, for `init`."""

import re
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from allentrain.common.checks import DataError
from allentrain.data.formats.numbers import read_number
from allentrain.data.formats.source import fold

Values = Sequence[Any]

_CALENDAR_WORD = re.compile(
    r"\b(mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\b"
    r"|\b([ap]m|at|utc|gmt|[a-z][sd]t)\b|(?<=\d)(t|z|st|nd|rd|th)",
    re.IGNORECASE,
)
_DATE_WITHOUT_WORDS = re.compile(r"[\s,.]*\d+([-+/.:,\s]+\d+)+[\s,.]*")
_ADDRESS_OR_HASH = re.compile(r"\w+://\S+|\S+@\S+\.\w+|(?=.*\d)[0-9a-f-]{8,}", re.IGNORECASE)
_LIST_OF_NUMBERS = re.compile(r"\[[-+\d\s.,e\[\]]*\]")
_UNSPACED_LETTER = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_MOSTLY = 0.9
_VALUES_TO_TELL = 300


def filled(values: Values) -> list[Any]:
    return [value for value in values if value is not None and str(value).strip()]


def is_number(value: Any) -> bool:
    try:
        read_number(str(value))
    except DataError:
        return False
    return True


def words_of(name: str) -> list[str]:
    """Those of `review_text`, `reviewText` and `Review text` are the same."""
    return re.findall(r"[^\W\d]+|\d+", fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def is_id(name: str) -> bool:
    words = [word for word in words_of(name) if not word.isdecimal()]
    return words[-1:] in (["id"], ["idx"], ["index"], ["qid"], ["uid"], ["uuid"], ["guid"]) or words[:1] == ["unnamed"]


def counts_rows(values: Values) -> bool:
    texts = [str(value).strip() for value in values]
    if len(texts) < 3 or not texts[0].isdecimal() or len(texts[0]) > 18:
        return False
    return all(text == str(number) for number, text in enumerate(texts, int(texts[0])))


def holds_dates(values: Values) -> bool:
    def is_date(text: str) -> bool:
        has_year_or_time = re.search(r"\d{4}|\d:\d\d|\d[-/.]\d+[-/.]\d", text)
        is_digits = _DATE_WITHOUT_WORDS.fullmatch(_CALENDAR_WORD.sub(" ", text))
        return bool(has_year_or_time and is_digits) and not is_number(text)

    return _share(values, lambda value: isinstance(value, str) and len(value) < 50 and is_date(value)) > _MOSTLY


def holds_strings(values: Values) -> bool:
    """Of a kind that a model could read: no numbers, lists of them, dates, addresses or hashes."""

    def is_readable(value: Any) -> bool:
        if not isinstance(value, str) or is_number(value):
            return False
        return not _ADDRESS_OR_HASH.fullmatch(value.strip()) and not _LIST_OF_NUMBERS.fullmatch(value.strip())

    return _share(values, is_readable) > 0.5 and not holds_dates(values)


def mean_words(values: Values) -> float:
    """In a script with no spaces, two letters count as a word."""
    texts = list(map(str, filled(values))) or [""]
    return fmean(len(text.split()) + len(_UNSPACED_LETTER.findall(text)) / 2 for text in texts)


def count_distinct(values: Values) -> int:
    return len(set(map(str, filled(values))))


def repeats(values: Values) -> bool:
    """As labels do."""
    return count_distinct(values) <= len(filled(values)) / 2


def _share(values: Values, test: Callable[[Any], bool]) -> float:
    present = filled(values)
    spread = present[:: 1 + len(present) // _VALUES_TO_TELL]
    return fmean(map(test, spread)) if spread else 0.0
