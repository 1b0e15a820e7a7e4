"""What R and Orange do otherwise at the top of a table."""

import re
from collections.abc import Sequence

_QUOTED_NAMES = re.compile(r'"[^"]+"( "[^"]+")+\s*')
_ORANGE_TYPES = {"", "c", "continuous", "d", "discrete", "s", "string", "t", "time"}
_ORANGE_FLAG = re.compile(r"class|meta|ignore|weight|[cmiw]|\w+=\S+")


def is_parted_by_spaces(first_line: str) -> bool:
    """As R's `write.table` has it by default, with every name and text in quotes."""
    return bool(_QUOTED_NAMES.fullmatch(first_line))


def has_row_names(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """R numbers the rows, and gives those numbers no cell in the header."""
    if len(header) < 2 or not rows or any(len(row) != len(header) + 1 for row in rows):
        return False
    numbers = {row[0] for row in rows if row[0].isdecimal()}
    return len(numbers) == len(rows) and any(row[-1].strip() for row in rows)


def describe_columns(types: Sequence[str], flags: Sequence[str]) -> bool:
    """Whether they are the two rows that Orange puts under a header. A type may also be a list of the values."""
    words = " ".join(flags).split()
    if "string" not in types or not all(map(_ORANGE_FLAG.fullmatch, words)):
        return False
    return "class" in words or _ORANGE_TYPES.issuperset(types)
