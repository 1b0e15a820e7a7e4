"""Tells from a table's first rows whether the very first is a header."""

import re
from collections import Counter
from collections.abc import Sequence

from allentrain.data.formats.source import fold

_USUAL_WORDS = {
    "id", "idx", "index", "text", "texts", "sentence", "sentences", "label", "labels", "category", "class", "intent",
    "sentiment", "topic", "tag", "tags", "score", "rating", "review", "comment", "content", "title", "body", "tweet",
    "message", "utterance", "premise", "hypothesis", "question", "answer", "query", "candidate", "passage", "document",
    "source", "target", "src", "tgt", "input", "output", "prompt", "response", "summary", "translation", "word",
    "token", "tokens", "unnamed",
}  # fmt: skip
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
# Up to three words, but not letters that are spelt out.
_NAME = re.compile(r"(?!\S \S )[^\W\d][\w.:#()/-]*( [\w.:#()/-]+){0,2}(?<!\.)")
_NEAR_ROWS = 20
_ROWS_TO_KNOW_ALL_VALUES = 10


def is_header(first: Sequence[str], rows: Sequence[Sequence[str]]) -> bool | None:
    """`None` if it could be either. `rows` are those below it."""
    first = [cell.strip() for cell in first]
    if _is_written_by_pandas(first, rows):
        return True
    columns = [
        (cell, [row[position].strip() for row in rows if position < len(row) and row[position].strip()])
        for position, cell in enumerate(first)
        if cell
    ]
    usual_names = sum(_is_usual_name(cell) and cell not in values for cell, values in columns)
    if usual_names > 1 or usual_names == len(columns):
        return True
    if any(_is_like(cell, values) for cell, values in columns):
        has_odd_one = usual_names or any(_is_name_over_numbers(cell, values) for cell, values in columns)
        return None if has_odd_one else False
    if any(_is_name_over_numbers(cell, values) for cell, values in columns):
        return True
    if all(_NAME.fullmatch(cell) for cell, _ in columns):
        return True if usual_names or any(_stands_out(values) for _, values in columns) else None
    # The questions of a survey are its header, and are known only by the few answers below them.
    if usual_names or any(_has_few_values(values) for _, values in columns):
        return None
    return False


def _is_written_by_pandas(first: list[str], rows: Sequence[Sequence[str]]) -> bool:
    """Its index has no name, and columns that were given none have their numbers."""
    has_index = not first[0] and bool(rows) and all(row[0].strip().isdecimal() for row in rows)
    has_texts = any(not _NUMBER.fullmatch(cell.strip()) for row in rows[:1] for cell in row)
    return has_index or (has_texts and first == list(map(str, range(len(first)))))


def _is_usual_name(cell: str) -> bool:
    words = re.findall(r"[^\W\d]+", fold(cell))
    is_one_word = len(cell.split()) == 1
    return bool(_NAME.fullmatch(cell)) and (any if is_one_word else all)(word in _USUAL_WORDS for word in words)


def _is_like(cell: str, values: list[str]) -> bool:
    if _is_spelt_out(cell) and sum(map(_is_spelt_out, values[:_NEAR_ROWS])) > len(values[:_NEAR_ROWS]) / 2:
        return True
    return cell in values or (_are_numbers(values) and bool(_NUMBER.fullmatch(cell)))


def _is_spelt_out(cell: str) -> bool:
    """Into letters or phones, with spaces between them."""
    symbols = cell.split()
    return len(symbols) > 1 and len("".join(symbols)) < 2 * len(symbols)


def _is_name_over_numbers(cell: str, values: list[str]) -> bool:
    return _are_numbers(values) and not _NUMBER.fullmatch(cell)


def _are_numbers(values: list[str]) -> bool:
    return bool(values) and all(map(_NUMBER.fullmatch, values))


def _stands_out(values: list[str]) -> bool:
    """Whether a short name that the column does not repeat would be the only one of its kind."""
    are_sentences = len(values) > 1 and all(len(value.split()) > 3 for value in values[:_NEAR_ROWS])
    return are_sentences or _has_few_values(values)


def _has_few_values(values: list[str]) -> bool:
    once = sum(count == 1 for count in Counter(values).values())
    return len(values) >= _ROWS_TO_KNOW_ALL_VALUES and once <= len(values) / 100
