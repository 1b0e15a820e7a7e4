"""Where sentences end in a file with one token a line, if not at blank lines."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

Line = tuple[int, str]

_LINES_TO_TELL = 2000
_MARK = re.compile(r"(EOS|<utt>|</?s( [^<>]*)?>)\s*")
_NUMBERED_ROW = re.compile(r"(\d{1,9})[ \t]+\S+[ \t]+\S")


def with_blank_lines(lines: Iterable[Line]) -> Iterator[Line]:
    """The same, with a blank line wherever the file ends a sentence in its own way."""
    rest = iter(lines)
    top = list(islice(rest, _LINES_TO_TELL))
    texts = [text for _, text in top]
    if has_marks(texts):
        return ((number, "" if _MARK.fullmatch(text) else text) for number, text in chain(top, rest))
    step = step_within_sentences(texts)
    return chain(top, rest) if step is None else _parted_by_numbers(chain(top, rest), step)


def has_marks(texts: Sequence[str]) -> bool:
    """Whether lines such as MeCab's EOS do the work of blank ones. Among bare tokens, they may be tokens."""
    marks = sum(1 for text in texts if _MARK.fullmatch(text))
    blanks = sum(not text.strip() for text in texts)
    if marks < max(2, blanks / 2):
        return False
    rows = [text for text in texts if text.strip() and not _MARK.fullmatch(text)]
    return 2 * sum(len(text.split()) > 1 for text in rows) > len(rows)


def step_within_sentences(texts: Sequence[str]) -> int | None:
    """With no blank lines: 1 if the first column counts each sentence's tokens, and 0 if it counts the sentences."""
    rows = [_NUMBERED_ROW.match(text) for text in "".join(texts).strip().split("\n") if not text.startswith("#")]
    if not all(rows):
        return None
    steps = [after - before for before, after in pairwise(int(row[1]) for row in rows if row)]
    if steps.count(0) > len(steps) / 2:
        return 0
    return 1 if steps.count(1) > len(steps) / 2 and min(steps) < 0 else None


def _parted_by_numbers(lines: Iterable[Line], step: int) -> Iterator[Line]:
    last = -1
    for number, text in lines:
        if row := _NUMBERED_ROW.match(text):
            own = int(row[1])
            if own != last if step == 0 else own <= min(last, 1):
                yield number, ""
            last = own
        yield number, text
