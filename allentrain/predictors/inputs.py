"""The records of a file, a pipe or a terminal, in groups that are predicted together."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from itertools import islice, tee
from queue import Queue
from threading import Thread
from typing import IO, Any, Literal, NamedTuple

from allentrain import distributed
from allentrain.common.checks import DataError
from allentrain.common.file_utils import (
    PathOrUrl,
    check_decoded,
    check_not_confined,
    is_pipe,
    lines_of,
    numbered_lines,
    suffixes_of,
)
from allentrain.common.util import lazy_groups_of
from allentrain.data import DatasetReader, Instance
from allentrain.data.dataset_readers.record_reader import RolesReader
from allentrain.data.formats.json_lines import mend_surrogates, parse_json_object
from allentrain.data.formats.opening import format_of, open_source
from allentrain.data.formats.records import BlankRecord, id_of
from allentrain.data.formats.source import Layout
from allentrain.predictors.predictor import Predictor

InputFormat = Literal["json", "text"]
Line = tuple[int, str] | DataError
"""A line and its number, or what ended the reading."""

LINES_TO_TELL_FORMAT = 20
_TRAINING_SUFFIXES = {".csv", ".tsv", ".conll", ".conllu", ".iob2", ".parquet"}
_TRAINING_FORMATS = ("parquet", "workbook", "fasttext", "parallel")


class Record(NamedTuple):
    """`content` is a JSON object, an instance, or the error that took its place."""

    content: Any
    line: int | None
    id: Any


def records_of_reader(reader: DatasetReader, path: PathOrUrl, group_size: int) -> Iterator[list[Record]]:
    results = _until_unreadable(_read_with(reader, path))
    return lazy_groups_of((Record(result, result.line, getattr(result, "id", None)) for result in results), group_size)


def _read_with(reader: DatasetReader, path: PathOrUrl) -> Iterator[Instance | DataError]:
    try:
        yield from reader.read_for_prediction(path)
    except (ValueError, KeyError) as error:  # From a `_read` of the user's, which cannot go on after it.
        raise DataError(f"{type(reader).__name__} stopped with {error!r}, and read no further.", path) from error


def needs_reader(data: Any, encoding: str, reader: DatasetReader) -> bool:
    """Whether only a reader can tell which part of each record is the input."""
    if not isinstance(data, str | os.PathLike):
        return False
    if suffixes_of(data) & _TRAINING_SUFFIXES:
        return True
    if _is_stream(data):
        return False
    if format_of(os.fspath(data), Layout(encoding)) in _TRAINING_FORMATS:
        return True
    return isinstance(reader, RolesReader) and reader.finds_its_columns_in(os.fspath(data))


def has_objects(data: Any, encoding: str) -> bool:
    """Whether it is a JSON array or rows in memory."""
    if not isinstance(data, str | os.PathLike):
        return True
    return not _is_stream(data) and format_of(os.fspath(data), Layout(encoding)) == "json_array"


def records_of_objects(data: Any, encoding: str, group_size: int) -> Iterator[list[Record]]:
    return records_of_rows(open_source(data, Layout(encoding)).rows(), group_size)


def records_of_rows(rows: Iterable[tuple[int, Any]], group_size: int) -> Iterator[list[Record]]:
    def records() -> Iterator[Record]:
        for item in _until_unreadable(rows):
            number, row = (item.line, item) if isinstance(item, DataError) else item
            yield Record(row, number, id_of(row))

    return lazy_groups_of(records(), group_size)


def records_of_lines(
    predictor: Predictor, path: PathOrUrl, input_format: InputFormat | None, encoding: str, group_size: int
) -> Iterator[list[Record]]:
    """From a pipe or a terminal, a group is what has arrived: no line waits for a later one."""
    parser = _LineParser(predictor, input_format or _format_by_name(predictor, path))
    stream = _stream_at(path)
    numbered = numbered_lines(path, encoding) if stream is None else _lines_of_stream(stream, path, encoding)
    lines: Iterator[Line] = _until_unreadable(numbered)
    # Processes that share the work must all make the same groups.
    if stream is None or stream.seekable() or distributed.is_distributed():
        lines, ahead = tee(lines)
        parser.look_at(ahead)
        del ahead  # It would keep every line.
        groups = lazy_groups_of(lines, group_size)
    else:
        groups = _as_they_arrive(lines, group_size)
    for group in groups:
        parser.look_at(group)
        yield list(map(parser.parse, group))


class _LineParser:
    """Lines are plain text, unless one of the first few is a JSON object."""

    def __init__(self, predictor: Predictor, input_format: InputFormat | None) -> None:
        self._predictor = predictor
        self._is_json = input_format == "json"
        self._lines_to_look_at = 0 if input_format else LINES_TO_TELL_FORMAT

    def look_at(self, lines: Iterable[Line]) -> None:
        texts = (line[1] for line in lines if isinstance(line, tuple) and line[1].strip())
        for text in islice(texts, self._lines_to_look_at):
            self._lines_to_look_at -= 1
            self._is_json = self._is_json or _is_meant_as_json(text)

    def parse(self, line: Line) -> Record:
        if isinstance(line, DataError):
            return Record(line, None, None)
        number, text = line
        if not text.strip():
            return Record(BlankRecord(), number, None)
        try:
            content = self._content(text)
        except DataError as error:
            return Record(error, number, None)
        except ValueError as error:  # From a predictor's own `load_line`.
            return Record(DataError(repr(error)), number, None)
        return Record(content, number, id_of(content))

    def _content(self, text: str) -> Any:
        if self._is_json:
            return self._predictor.load_line(mend_surrogates(text))
        return self._predictor._json_of_text(check_decoded(text.rstrip("\n")))


def _format_by_name(predictor: Predictor, path: PathOrUrl) -> InputFormat | None:
    return "json" if has_own_format(predictor) or suffixes_of(path) & {".json", ".jsonl"} else None


def has_own_format(predictor: Predictor) -> bool:
    return type(predictor).load_line is not Predictor.load_line


def _is_meant_as_json(line: str) -> bool:
    if line.lstrip().startswith(('{"', '[{"')):  # Even if it is broken: on a pipe, no later line may tell.
        return True
    try:
        parse_json_object(line)
    except DataError:
        return False
    return True


def _is_stream(path: PathOrUrl) -> bool:
    return is_pipe(os.fspath(path)) or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path))


def _stream_at(path: PathOrUrl) -> IO[bytes] | None:
    """Standard input, a named pipe or a device.

    It has no buffer: Python aborts as it exits if a thread still waits inside that of standard input.
    """
    if path == "-":
        return getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    if not _is_stream(path) or distributed.is_distributed():  # Several processes read a copy.
        return None
    check_not_confined(os.fspath(path))
    return io.FileIO(path)


def _lines_of_stream(stream: IO[bytes], path: PathOrUrl, encoding: str) -> Iterator[tuple[int, str]]:
    try:
        with io.TextIOWrapper(stream, encoding, errors="surrogateescape") as text:
            yield from lines_of(text, path)
    except (UnicodeError, LookupError) as error:
        raise DataError(f"cannot be read: {error}.", path) from error


def _until_unreadable[T](items: Iterable[T]) -> Iterator[T | DataError]:
    """If the file breaks off, what was read before is still predicted."""
    started = False
    try:
        for item in items:
            started = True
            yield item
    except DataError as error:
        if not started:
            raise
        yield error


class _End(NamedTuple):
    error: BaseException | None


def _as_they_arrive[T](items: Iterator[T], most: int) -> Iterator[list[T]]:
    """Waits for one item, and takes with it those that are there. A thread reads on while a group is in use."""
    arrived: Queue[Any] = Queue(most)

    def read() -> None:
        try:
            for item in items:
                arrived.put(item)
        except BaseException as error:
            arrived.put(_End(error))
        else:
            arrived.put(_End(None))

    Thread(target=read, daemon=True).start()
    while True:
        group = [arrived.get()]
        group += [arrived.get() for _ in range(min(arrived.qsize(), most - 1))]
        end = group.pop() if isinstance(group[-1], _End) else None
        if group:
            yield group
        if end is not None and end.error is not None:
            raise end.error
        if end is not None:
            return
