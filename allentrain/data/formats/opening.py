"""Tells what format some data has. Each format is imported only when data needs it."""

import os
import re
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

from allentrain.common.file_utils import cached_path, open_text, readable_again, split_zip_member, suffixes_of
from allentrain.data.formats.binary import binary_format_of, check_is_data
from allentrain.data.formats.json_lines import object_in
from allentrain.data.formats.mends import Mends
from allentrain.data.formats.source import Format, Layout, Source

_SOURCES = {
    "table": "table.Table",
    "workbook": "workbook.Workbook",
    "parquet": "parquet.Parquet",
    "json_lines": "json_lines.JsonLines",
    "json_array": "json_array.JsonArray",
    "fasttext": "labelled_lines.FastText",
    "label_first": "labelled_lines.LabelFirst",
    "parallel": "parallel.ParallelFiles",
}
_CHARACTERS_TO_TELL = 2**16
_LINES_TO_TELL = 200
_TABLE_SUFFIXES = {".csv", ".tsv"}
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_JSON_OBJECT = re.compile(r'\s*\{\s*"[^"\n]*"\s*:')
_JSON_ARRAY = re.compile(r'\s*\[\s*(\{\s*"|\]\s*$)')
_HEADER_WITH_TEXT = re.compile(r'(^|[,;|\t])"?text"?([,;|\t]|$)', re.IGNORECASE)
# A number, a code such as DESC:manner, or a word that starts no sentence.
_LABEL_FIRST = re.compile(
    r"([-+]?\d+(\.\d+)?|[A-Za-z]+([:_][A-Za-z]+)+|(?i:pos|neg|positive|negative|neutral|spam|ham)) [^\t]*"
)


def open_source(data: Any, layout: Layout | None = None, mends: Mends | None = None) -> Source:
    """`data` is a path or URL, an object of parallel files, rows, a DataFrame or a `datasets.Dataset`."""
    layout = layout or Layout()
    data = list(data) if isinstance(data, Iterator) else readable_again(data)
    return _class_of(data, layout)(data, layout, mends or Mends())


def _class_of(data: Any, layout: Layout) -> type[Source]:
    if isinstance(data, str):
        return _class_named(format_of(data, layout))
    if isinstance(data, Mapping) and data and all(isinstance(path, str | os.PathLike) for path in data.values()):
        return _class_named("parallel")
    from allentrain.data.formats.in_memory import source_class_of

    return source_class_of(data)


def _class_named(name: Format) -> type[Source]:
    module, _, class_name = _SOURCES[name].partition(".")
    found: type[Source] = getattr(import_module(f"allentrain.data.formats.{module}"), class_name)
    return found


def format_of(path: str, layout: Layout) -> Format:
    """By its content. Text that is nothing else is a table, if only of one column."""
    location, member = split_zip_member(path)
    local = cached_path(location)
    if os.path.isdir(local):
        return "parallel"
    binary = binary_format_of(local, path, has_member=member is not None)
    if binary is not None:
        return binary
    with open_text(path, layout.encoding) as file:
        top = file.read(_CHARACTERS_TO_TELL).removeprefix("\ufeff")
    check_is_data(top, path)
    return _format_of_text(top, suffixes_of(path), layout)


def _format_of_text(top: str, suffixes: set[str], layout: Layout) -> Format:
    lines = [line for line in top.split("\n") if line.strip()][:_LINES_TO_TELL]
    is_named_json = bool(suffixes & _JSON_SUFFIXES)
    if not lines:
        return "json_lines" if is_named_json else "table"
    if _is_json(top, lines, is_named_json, layout):
        return "json_array" if _JSON_ARRAY.match(top) else "json_lines"
    if layout.delimiter is not None:
        return "table"
    if _is_fasttext(lines):
        return "fasttext"
    if layout.header or suffixes & _TABLE_SUFFIXES or _HEADER_WITH_TEXT.search(lines[0]):
        return "table"
    return "label_first" if layout.label_first or _is_label_first(lines) else "table"


def _is_json(top: str, lines: list[str], is_named_so: bool, layout: Layout) -> bool:
    if 2 * sum(object_in(line) is not None for line in lines if line.lstrip().startswith("{")) >= len(lines):
        return True
    if layout.delimiter is not None and not is_named_so and all(layout.delimiter in line.strip() for line in lines):
        return False  # The first column may hold JSON.
    if _JSON_OBJECT.match(top) or _JSON_ARRAY.match(top):
        return True
    return is_named_so and any(line.lstrip().startswith(("{", "[")) for line in lines)


def _is_fasttext(lines: list[str]) -> bool:
    def is_labelled(line: str) -> bool:
        words = line.split()
        return words[0].startswith("__label__") or words[-1].startswith("__label__")

    # A table may have such labels too: under a header, or with a comma after them.
    is_table = all(re.match(r"__label__[^\s,;]*[,;]", line) for line in lines)
    return is_labelled(lines[0]) and not is_table


def _is_label_first(lines: list[str]) -> bool:
    has_columns = any(all(re.search(rf"{delimiter}\S", line) for line in lines) for delimiter in (",", ";", r"\|"))
    whole_lines = lines[:-1] or lines  # The last may be cut off.
    return not has_columns and all(map(_LABEL_FIRST.fullmatch, whole_lines))
