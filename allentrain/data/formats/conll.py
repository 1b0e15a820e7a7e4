"""Files with one token a line, and a blank line after each sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise, takewhile

from allentrain.common.file_utils import numbered_lines
from allentrain.common.tag_schemes import OUTSIDE, OUTSIDE_AS_TYPED, as_meant, is_span_tag, mostly_span_tags
from allentrain.data.formats.sentence_ends import Line, with_blank_lines
from allentrain.data.formats.sentences import POS_NAMES, TAG_NAMES, TOKEN_NAMES, WORD_NAMES
from allentrain.data.formats.source import fold

Row = tuple[int, list[str]]

CONLLU_WIDTH = 10
_CONLLU_PARTS_OF_SPEECH = 3
_SENTENCES_TO_TELL_LAYOUT = 200
_FEWEST_SENTENCES = 3
_SPACES = re.compile(r" +")
_METADATA = re.compile(r"# +new(doc|par)\b|# *[\w.:-]+ *=(\s|$)")
_MULTIWORD_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")
_SELDOM_IN_TAGS = [re.compile(pattern) for pattern in (r"\d", r"[a-z]", "=")]


def read_sentences(path: str, encoding: str) -> Iterator[list[Row]]:
    """Yields each sentence's line numbers and cells, without comments, document marks and CoNLL-U's extra rows."""
    return sentences_in(numbered_lines(path, encoding))


def sentences_in(lines: Iterable[Line]) -> Iterator[list[Row]]:
    blocks = _blocks(with_blank_lines(lines))
    top = list(islice(blocks, _SENTENCES_TO_TELL_LAYOUT))
    if top and _has_header(top):
        del top[0][0]
    layout = _Layout(top)
    return filter(None, map(layout.rows, chain(top, blocks)))


def _blocks(lines: Iterable[Line]) -> Iterator[list[Line]]:
    block: list[Line] = []
    for line in lines:
        _, text = line
        if text.strip():
            if not text.startswith("-DOCSTART-"):
                block.append(line)
        elif block:
            yield block
            block = []
    if block:
        yield block


def _has_header(blocks: list[list[Line]]) -> bool:
    """The first token may well be "word", so the cell beside it must be a name too."""
    first, *below = (_cells(text) for block in blocks for _, text in block)
    names = list(map(fold, first))
    if set(names).isdisjoint(TOKEN_NAMES) or first[0].startswith("#"):
        return False
    if not set(names).isdisjoint((*TAG_NAMES, *POS_NAMES)):
        return True
    columns = map(Counter, zip(*(cells for cells in below if len(cells) == len(first)), strict=True))
    above_spans = [cell for cell, values in zip(first, columns, strict=False) if mostly_span_tags(values)]
    has_tag = any(len(cell) == 1 or is_span_tag(cell) for cell in as_meant(above_spans))
    return not set(names).isdisjoint(WORD_NAMES) and bool(above_spans) and not has_tag


def are_numbered(sentences: Iterable[list[Row]]) -> bool:
    """Whether the first column counts each sentence's tokens, or the file's."""
    steps = []
    for rows in sentences:
        if not all(len(cells) > 1 and cells[0].isdecimal() for _, cells in rows):
            return False
        numbers = [int(cells[0][-9:]) for _, cells in rows]
        steps += [after - before for before, after in pairwise(numbers)]
    return steps.count(1) > len(steps) / 2


class ConllColumns:
    """Tells from a file's first sentences which columns hold the tokens and the tags."""

    def __init__(self, sentences: Sequence[list[Row]]) -> None:
        rows = [cells for sentence in sentences for _, cells in sentence]
        self.width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
        self._sentences = [[cells for _, cells in sentence if len(cells) == self.width] for sentence in sentences]
        self.values = list(map(Counter, zip(*chain(*self._sentences), strict=True)))
        self.are_numbered = are_numbered(sentences)
        self.is_conllu = self.are_numbered and self.width == CONLLU_WIDTH
        self.with_spans = [place for place, values in enumerate(self.values) if mostly_span_tags(values)]

    def likeliest_tokens(self) -> int:
        with_words = [place for place, values in enumerate(self.values) if not all(map(str.isdecimal, values))]
        places = [place for place in with_words if place not in self.with_spans]
        # Without span tags, the last column may be the tags.
        varied = (place for place in (places if self.with_spans else places[:-1]) if not self.names_sentences(place))
        return next(chain(varied, places), 0)

    @property
    def layout(self) -> str:
        """Such as "_ word _ _", which tells GermEval's four columns from CoNLL-2003's."""
        tokens = self.likeliest_tokens()
        return " ".join("word" if place == tokens else "_" for place in range(self.width))

    def names_sentences(self, place: int) -> bool:
        """Whether a column is the same all through each sentence, as a document's id is."""
        longer = [rows for rows in self._sentences if len(rows) > 1]
        return self.width > 2 and bool(longer) and not any(_varies(rows, place) for rows in longer)

    def has_entities(self) -> bool:
        return any(OUTSIDE in self.values[place] for place in self.with_spans)

    def has_tagged_words(self) -> bool:
        """Whether single words have tags that repeat, and that vary within sentences, unlike a sorted list's labels."""
        if self.width < 2:
            return False
        rows = list(chain(*self._sentences))
        tags = self.likeliest_tags(self.likeliest_tokens())
        are_single = 10 * sum(" " in "".join(cells) for cells in rows) < len(rows)
        do_repeat = 2 * len(self.values[tags]) < len(rows)
        return are_single and do_repeat and sum(_varies(rows, tags) for rows in self._sentences) >= _FEWEST_SENTENCES

    def likeliest_tags(self, tokens: int) -> int:
        with_spans = [place for place in self.with_spans if place != tokens]
        if self.width == CONLLU_WIDTH and tokens == 1 and not with_spans:
            return _CONLLU_PARTS_OF_SPEECH
        if with_spans:
            # Entities come after chunks. But of two columns with the same labels, the later holds nested entities.
            last = self._labels(with_spans[-1])
            return next((place for place in with_spans if last & self._labels(place)), with_spans[-1])
        varied = [place for place, values in enumerate(self.values) if place > tokens and len(values) > 1]
        tags = [place for place in varied if not self._respells(place, tokens)] or varied
        return tags[-1] if tags else self.width - 1

    def _respells(self, place: int, tokens: int) -> bool:
        """Whether most of a column begins as the tokens do, as lemmas do."""
        alike = [cells[place][:1].lower() == cells[tokens][:1].lower() for cells in chain(*self._sentences)]
        return 2 * sum(alike) > len(alike)

    def lacks_spans(self, place: int) -> bool:
        """Whether there is no such column, or it has other tags. One with only O may have spans further down."""
        if not -self.width <= place < self.width:
            return True
        return place % self.width not in self.with_spans and not self.values[place].keys() <= OUTSIDE_AS_TYPED

    def _labels(self, place: int) -> set[str]:
        return {tag[2:] for tag in as_meant(self.values[place])} - {""}


def _varies(rows: list[list[str]], place: int) -> bool:
    return any(cells[place] != rows[0][place] for cells in rows)


def _cells(text: str) -> list[str]:
    """Where there are tabs, only they part the cells, so that a word may hold spaces."""
    text = text.rstrip(" \t\n")
    if "\t" not in text:
        return _SPACES.split(text.lstrip(" ")) if "  " in text else text.lstrip(" ").split(" ")
    return [cell.strip(" ") for cell in text.split("\t")] if " " in text else text.split("\t")


def _has_tabs(text: str) -> bool:
    return "\t" in text.strip()


class _Layout:
    """What a file's rows are like. A token may start with # too, so a comment is known by being unlike them."""

    def __init__(self, blocks: list[list[Line]]) -> None:
        texts = [text for block in blocks for _, text in block if not text.startswith("#")]
        rows = list(map(_cells, texts))
        self._width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 2
        self._has_tabs = any(map(_has_tabs, texts))
        self._columns = list(map(Counter, zip(*(cells for cells in rows if len(cells) == self._width), strict=True)))
        self._is_numbered = self._width > 2 and bool(rows) and all(cells[0][:1].isdecimal() for cells in rows)
        self._with_spans = [place for place, values in enumerate(self._columns) if place and mostly_span_tags(values)]
        tags = "".join(self._columns[-1]) if rows else ""
        self._not_in_tags = [pattern for pattern in _SELDOM_IN_TAGS if not pattern.search(tags)]

    def rows(self, block: list[Line]) -> list[Row]:
        heading = sum(1 for _ in takewhile(self._is_heading, (text for _, text in block)))
        rows = [
            (number, self._indented(text) if text[0] == " " else _cells(text))
            for number, text in block[heading:]
            if text[0] != "#" or not self._is_comment(text)
        ]
        if self._width == CONLLU_WIDTH:
            return [(number, cells) for number, cells in rows if not _MULTIWORD_OR_EMPTY_NODE.fullmatch(cells[0])]
        return rows

    def _indented(self, text: str) -> list[str]:
        """Where spaces part the cells, an empty token leaves only its tags."""
        cells = _cells(text)
        lacks_token = 0 < len(cells) == len(self._columns) - 1 and cells[-1] in self._columns[-1]
        return ["", *cells] if lacks_token else cells

    def _is_comment(self, text: str) -> bool:
        """Of a line that starts with #, wherever it is. Inside a sentence, `#topic` alone has lost its tag."""
        if self._is_numbered or _METADATA.match(text):
            return True
        cells = _cells(text)
        is_prose = text[1:2] in ("", " ", "\n", "#") and not _has_tabs(text)
        if len(cells) != self._width:
            return is_prose
        return is_prose and self._has_tabs and not self._has_known_tag(cells)

    def _is_heading(self, text: str) -> bool:
        """Whether a line above a sentence's first token is a comment."""
        if not text.startswith("#"):
            return False
        cells = _cells(text)
        if len(cells) != self._width or self._is_comment(text):
            return True
        if self._width == 1 or not self._columns or self._has_known_tag(cells):
            return False
        if _has_tabs(text) and cells[0] != "#":
            return " " in cells[0]
        if self._with_spans:
            return not any(map(is_span_tag, as_meant(cells[place] for place in self._with_spans)))
        return any(pattern.search(cells[-1]) for pattern in self._not_in_tags)

    def _has_known_tag(self, cells: list[str]) -> bool:
        return any(cell in values for cell, values in zip(cells[1:], self._columns[1:], strict=False))
