"""Files with one token a line, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from allentrain.common.file_utils import numbered_lines

Row = tuple[int, list[str]]
_SPACES = re.compile(r" +")
_METADATA = re.compile(r"#\s+(new(doc|par)\b|[\w.:-]+\s*=(\s|$))")
_MULTIWORD_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")
_CONLLU_WIDTH = 10


class _Shape(NamedTuple):
    has_tabs: bool
    width: int


_WORD_AND_TAG = _Shape(has_tabs=False, width=2)


def read_sentences(path: str, encoding: str) -> Iterator[list[Row]]:
    """Yields each sentence's line numbers and cells, without comments, document marks and CoNLL-U's extra rows."""
    shape = None
    for is_blank, group in groupby(numbered_lines(path, encoding), key=lambda line: not line[1].strip()):
        if is_blank:
            continue
        lines = [(number, text) for number, text in group if not text.startswith("-DOCSTART-")]
        # A token may start with # too. A comment is known by not having the shape of the rows around it.
        shape = next((_shape(text) for _, text in lines if not text.startswith("#")), shape)
        rows = [(number, _cells(text)) for number, text in lines if not _is_comment(text, shape)]
        if shape and shape.width == _CONLLU_WIDTH:
            rows = [(number, cells) for number, cells in rows if not _MULTIWORD_OR_EMPTY_NODE.fullmatch(cells[0])]
        if rows:
            yield rows


def _cells(text: str) -> list[str]:
    """Where there are tabs, only they part the cells, so that a word may hold spaces."""
    text = text.rstrip(" \t\n")
    return [cell.strip(" ") for cell in text.split("\t")] if "\t" in text else _SPACES.split(text.lstrip(" "))


def _shape(text: str) -> _Shape:
    return _Shape("\t" in text.strip(), len(_cells(text)))


def _is_comment(text: str, shape: _Shape | None) -> bool:
    if not text.startswith("#"):
        return False
    if _METADATA.match(text):
        return True
    looks_like_prose = text[1:2] in ("", " ", "\n", "#") and "\t" not in text.strip()
    return looks_like_prose and _shape(text) != (shape or _WORD_AND_TAG)
