"""Finds sentences in records of any format: one in each record, or a token in each row."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

from allentrain.common.checks import DataError, place_of, suggest
from allentrain.common.tag_schemes import is_span_tag
from allentrain.data.formats.literals import is_literal, read_literal
from allentrain.data.formats.records import ID_KEY, BadRecord, BlankRecord, Records, id_of, is_blank
from allentrain.data.formats.source import Column, Source, fold

TOKENS = "tokens"
WORD_NAMES = ("tokens", "words", "token", "word", "form")
TOKEN_NAMES = (*WORD_NAMES, "text", "sentence")
SENTENCE_NAMES = ("sentence #", "sentence id", "sent id", "sentence idx", "sentence no", "sentence number", "sentence")
TAG_NAMES = ("ner tags", "tags", "ner tag", "ner", "tag", "slots", "word labels", "labels", "label", "bio", "iob")
POS_NAMES = ("upos", "pos tags", "upos tags", "upostag", "pos tag", "pos")

_SENTENCE = "sentence"
_DOCUMENT = "document"
_DOCUMENT_NAMES = ("doc id", "document id")
_TEXT_NAMES = ("text", "sentence")
_RECORDS_TO_TELL = 100
_LONGEST_UNMARKED_SENTENCE = 1000


class Sentence(NamedTuple):
    layers: dict[str, list[str]]
    """The tokens, and each kind of tags, by role."""
    lines: Sequence[int] | None = None
    """Each token's, if it has its own."""
    id: Any = None

    def line_of(self, place: int) -> int | None:
        return self.lines[place] if self.lines else None

    def only(self, places: Sequence[int]) -> "Sentence":
        layers = {role: [values[place] for place in places] for role, values in self.layers.items()}
        return self._replace(layers=layers, lines=self.lines and [self.lines[place] for place in places])


class Layer(NamedTuple):
    """Where a reader finds a value for each token."""

    role: str
    key: str | int
    usual_names: Sequence[Sequence[str]]
    """These stand in for a key that the data lacks. Each group is of one meaning, with its likeliest name first."""
    is_gold: bool = False
    is_required: bool = True
    numbers_stand_for: Sequence[str] | None = None
    """Unless the data says so itself."""
    is_numbers: bool = False
    tells_tokens: bool = False
    """Gold that says which items are tokens is read for prediction too, wherever it is sound."""


Sentences = Iterator[tuple[int, Sentence | DataError]]


def first_named(usual_names: Sequence[str], names: Iterable[str]) -> str | None:
    by_fold = {fold(name): name for name in names}
    return next((by_fold[name] for name in usual_names if name in by_fold), None)


def is_list(value: Any) -> bool:
    return isinstance(value, list) or (is_literal(value) and value.lstrip().startswith("["))


def has_a_token_in_each_row(values: Sequence[Any]) -> bool:
    """By some values of the tokens' column."""
    return 2 * sum(is_list(value) or len(str(value).split()) > 1 for value in values) < len(values)


def has_numbered_sentences(columns: Mapping[str, Sequence[Any]]) -> bool:
    """Whether each row has one word, and the number of its sentence."""
    words = first_named(WORD_NAMES, columns)
    numbers = first_named([name for name in SENTENCE_NAMES if name != _SENTENCE], columns)
    return bool(words and numbers and has_a_token_in_each_row(columns[words]))


def items_of(value: Any) -> list[str]:
    """Of a list, a printed list, or a text with spaces between them."""
    if isinstance(value, str):
        if not is_list(value):
            return value.split()
        value = _printed_list(value)
    if not isinstance(value, list):
        raise DataError(f"a list with an item for each token is needed, not {json.dumps(value, default=str)[:40]}.")
    return [item if type(item) is str else text_of(item) for item in value]


def tags_of(value: Any) -> list[str]:
    """The same, or span tags with commas between them."""
    if isinstance(value, str) and "," in value and not is_list(value):
        tags = [tag.strip() for tag in value.split(",")]
        if all(is_span_tag(tag) and tag != "0" and " " not in tag for tag in tags):
            return tags
    return items_of(value)


def _printed_list(text: str) -> Any:
    try:
        return read_literal(text)
    except DataError:
        words = text.split()
        if (words[0], words[-1]) != ("[", "]"):
            raise
        return words  # A tokenized text may begin and end with a bracket too.


def text_of(item: Any) -> str:
    if isinstance(item, list | dict):
        raise DataError(f"a token or a tag must be a string or a number, not {json.dumps(item, default=str)[:40]}.")
    if isinstance(item, float) and item.is_integer():
        return str(int(item))
    return "" if item is None else str(item)


def named(tags: list[str], names: Sequence[str] | None) -> list[str]:
    """Tags that are numbers become the names at those places."""
    if not names or not _are_mostly_numbers(tags, names):
        return tags
    for tag in tags:
        if not _are_numbers([tag]) or not 0 <= int(tag) < len(names):
            raise DataError(
                f"the tag {tag or repr(tag)} has no name: the {len(names)} names are for 0 to {len(names) - 1}."
            )
    return [names[int(tag)] for tag in tags]


def _are_mostly_numbers(tags: list[str], names: Sequence[str]) -> bool:
    """Names may have a 0 for O among them, and numbers a gap."""
    others = [tag for tag in tags if not _are_numbers([tag])]
    return not others or (len(others) < len(tags) and not set(others) & set(names))


def _are_numbers(tags: Iterable[str]) -> bool:
    return all(tag.removeprefix("-").isdecimal() and len(tag) < 10 for tag in tags)


class SentenceSource:
    """The first of the `layers` is the tokens."""

    def __init__(self, source: Source, layers: Sequence[Layer], sentence_key: str | int | None = None) -> None:
        self._source = source
        self._layers = layers
        self._sentence_key = sentence_key

    def has_header(self) -> bool:
        """Whether a table's first row names the layers. That of CoNLL may well be the word "text" and its tag."""
        try:
            names = self._source.names()
        except DataError:
            return False
        tokens, *others = (self._candidates(layer, names) for layer in self._layers)
        if not tokens:
            return False
        if any(others) or ID_KEY in map(fold, names) or self._sentence_column(names, tokens) is not None:
            return True
        rows = (row for _, row in islice(self._source.rows(), _RECORDS_TO_TELL) if isinstance(row, Mapping))
        return not has_a_token_in_each_row([row.get(tokens[0]) for row in rows] or [""])

    def raw_texts(self) -> Records | None:
        """Each record's `text`, if the data has texts and neither tokens nor tags."""
        names = self._source.names()
        key = first_named(_TEXT_NAMES, names)
        has_tokens = first_named([name for name in TOKEN_NAMES if name not in _TEXT_NAMES], names) is not None
        has_tags = any(self._candidates(layer, names) for layer in self._layers[1:])
        if key is None or has_tokens or self._source.format == "parallel":
            return None
        rows = [row for _, row in islice(self._source.rows(), _RECORDS_TO_TELL) if isinstance(row, Mapping)]
        texts = [row.get(key) for row in rows]
        is_by_rows = has_a_token_in_each_row(texts) and self._sentence_column(names, [key]) is not None
        if is_by_rows or any(map(is_list, texts)) or has_tags:
            return None
        return self._source.records([Column("text", key, is_text=True)], for_prediction=True)

    def sentences(self, labelled: bool) -> Sentences:
        names = self._source.names()
        layers = [layer for layer in self._layers if labelled or not layer.is_gold]
        keys = {layer.role: key for layer in layers if (key := self._key_of(layer, names)) is not None}
        columns = [Column(role, key) for role, key in keys.items()]
        hints = [] if labelled else self._hints(names)
        columns += hints
        if (document := first_named(_DOCUMENT_NAMES, set(names) - {self._sentence_key})) is not None:
            columns.append(Column(_DOCUMENT, document, is_required=False))
        marker = self._sentence_column(names, keys.values())
        if marker is not None:
            columns.append(Column(_SENTENCE, marker, is_required=False))
        records = self._source.records(columns, for_prediction=True)  # An empty row may end a sentence.
        top = list(islice(records, _RECORDS_TO_TELL))
        sound = [record for _, record in top if isinstance(record, dict)]
        class_names = {layer.role: self._names_of(layer, keys.get(layer.role), sound) for layer in layers[1:]}
        if self._source.format != "parallel" and has_a_token_in_each_row([record[TOKENS] for record in sound]):
            found = self._joined(chain(top, records), list(keys), hints)
        else:
            found = self._one_in_each(chain(top, records), list(keys), hints, labelled)
        for line, sentence in found:
            yield line, sentence if isinstance(sentence, DataError) else _finished(sentence, class_names)

    def _hints(self, names: Sequence[str]) -> list[Column]:
        layers = [layer for layer in self._layers if layer.tells_tokens]
        return [
            Column(layer.role, key, is_required=False) for layer in layers for key in self._candidates(layer, names)
        ]

    def _candidates(self, layer: Layer, names: Sequence[str]) -> list[str]:
        own = first_named([fold(layer.key)], names) if isinstance(layer.key, str) else None
        if own is not None:
            return [own]
        return [name for group in layer.usual_names if (name := first_named(group, names)) is not None]

    def _key_of(self, layer: Layer, names: Sequence[str]) -> str | int | None:
        candidates = self._candidates(layer, names)
        is_by_number = self._source.layout.header is not None and not isinstance(layer.key, str)
        if is_by_number and (not candidates or self._goes_by_numbers()):
            return int(layer.key) % max(len(names), 1) if int(layer.key) < 0 else layer.key
        if len(candidates) == 1:
            if isinstance(layer.key, str) and fold(layer.key) != fold(candidates[0]):
                self._source.mends.warn(f"{self._place}: the {layer.role} are read from {candidates[0]!r}.")
            return candidates[0]
        if candidates:
            choices = " or ".join(map(repr, candidates))
            raise DataError(f"the {layer.role} could be in {choices}. Name the column in the reader.", self._place)
        wanted = layer.key if isinstance(layer.key, str) else layer.role
        if not names or not layer.is_required:  # With no names, each record has its own fault.
            return wanted if layer.is_required else None
        noun = self._source.noun
        raise DataError(f"there is no {wanted!r} {noun}. {suggest(wanted, names, f'{noun}s', most=10)}", self._place)

    def _sentence_column(self, names: Sequence[str], taken: Iterable[str | int]) -> str | int | None:
        if isinstance(self._sentence_key, int) and self._goes_by_numbers():
            return self._sentence_key
        own = [fold(self._sentence_key)] if isinstance(self._sentence_key, str) else []
        return first_named([*own, *SENTENCE_NAMES], set(names) - set(taken))

    def _goes_by_numbers(self) -> bool:
        if self._source.format in ("table", "workbook"):
            return self._source.layout.header is not None
        return all(map(str.isdecimal, self._source.names()))

    def _names_of(self, layer: Layer, key: Any, top: list[dict[str, Any]]) -> Sequence[str] | None:
        if key is None or layer.is_numbers:
            return None
        names = self._source.class_names(key) or layer.numbers_stand_for
        if (
            not names
            and layer.is_gold
            and layer.is_required
            and top
            and all(_holds_numbers(record[layer.role]) for record in top)
        ):
            raise DataError(
                f"the tags in {key!r} are numbers, and the data does not say what they stand for. "
                "Give the reader's tag_names, one for each number from 0, such as O, B-PER and I-PER.",
                self._place,
            )
        return names

    def _one_in_each(self, records: Records, roles: list[str], hints: list[Column], labelled: bool) -> Sentences:
        for line, record in records:
            if isinstance(record, DataError):
                if not (labelled and isinstance(record, BlankRecord)):
                    yield line, record
                continue
            try:
                layers = {role: (items_of if role == TOKENS else tags_of)(record[role]) for role in roles}
            except DataError as error:
                yield line, BadRecord.of(error, id_of(record))
                continue
            for hint in hints:
                with suppress(DataError):
                    if len(items := items_of(record.get(hint.role))) == len(layers[TOKENS]):
                        layers[hint.role] = items
            if any(layers.values()):
                yield line, Sentence(layers, id=id_of(record))
            elif labelled:
                self._source.mends.add("sentences with no tokens left out")
            else:
                yield line, BadRecord.of(BlankRecord(), id_of(record))

    def _joined(self, records: Records, roles: list[str], hints: list[Column]) -> Sentences:
        for mark, rows in self._runs(records):
            lines = [line for line, _ in rows]
            try:
                cells = [[text_of(_sound(record, line)[role]) for role in roles] for line, record in rows]
            except DataError as error:
                yield lines[0], BadRecord.of(error, mark)
            else:
                layers = dict(zip(roles, map(list, zip(*cells, strict=True)), strict=True))
                for hint in hints:
                    with suppress(DataError):
                        layers[hint.role] = [text_of(record.get(hint.role)) for _, record in rows]
                yield lines[0], Sentence(layers, lines, mark)

    def _runs(self, records: Records) -> Iterator[tuple[Any, list[tuple[int, Any]]]]:
        """A sentence ends with its mark or its document, or else at an empty row. A row with no mark goes on."""
        mark = document = None
        rows: list[tuple[int, Any]] = []
        for line, record in records:
            is_empty = isinstance(record, BlankRecord) or is_blank(record)
            own = record.get(_SENTENCE) if isinstance(record, dict) else None
            is_new = bool(text_of(own).strip()) and own != mark
            own_document = record.get(_DOCUMENT) if isinstance(record, dict) else None
            # Each document may number its sentences from the start.
            is_elsewhere = own_document not in (None, "", document)
            document = own_document if is_elsewhere else document
            if rows and (is_new or is_elsewhere or (is_empty and mark is None)):
                yield mark, rows
                rows = []
            mark = own if is_new else mark
            if not is_empty:
                rows.append((line, record))
            if mark is None and len(rows) > _LONGEST_UNMARKED_SENTENCE:
                raise DataError(NO_SENTENCE_ENDS, self._place, rows[0][0])
        if rows:
            yield mark, rows

    @property
    def _place(self) -> Any:
        return place_of(self._source.data)


NO_SENTENCE_ENDS = (
    "each row has one token, and nothing says where a sentence ends. "
    "Leave an empty row after each, or number them in a column named sentence_id or as the reader's sentence_column."
)


def _sound(record: Any, line: int) -> dict[str, Any]:
    if isinstance(record, DataError):
        raise record.at(None, line)
    return dict(record)


def _holds_numbers(value: Any) -> bool:
    try:
        return _are_numbers(items_of(value) if isinstance(value, str | list) else [text_of(value)])
    except DataError:
        return False


def _finished(sentence: Sentence, class_names: Mapping[str, Sequence[str] | None]) -> Sentence | DataError:
    length = len(sentence.layers[TOKENS])
    try:
        for role, values in sentence.layers.items():
            if len(values) != length:
                raise DataError(f"there are {len(values)} {role} for the {length} tokens.")
            sentence.layers[role] = named(values, class_names.get(role))
    except DataError as error:
        return BadRecord.of(error, sentence.id)
    return sentence
