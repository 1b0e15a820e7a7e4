"""A file for each column, with a record on the same line of each."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile, zip_longest
from pathlib import Path
from typing import Any, override

from allentrain.common.checks import DataError
from allentrain.common.file_utils import cached_path, check_decoded, numbered_lines
from allentrain.data.formats.in_memory import TypedColumns
from allentrain.data.formats.records import BlankRecord, Record

_USUAL_FILES = {"seq.in": "text", "seq.out": "tags"}
_COMPRESSED = (".gz", ".bz2", ".xz")
_WHOLE_DATA_SETS = {".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx", ".conll", ".conllu", ".arrow"}


class ParallelFiles(TypedColumns):
    """Those of a folder, or of a mapping from each column's name to its file."""

    format = "parallel"
    noun = "file"
    has_own_names = False

    @override
    def names(self) -> list[str]:
        return list(self._files)

    @override
    def _rows_of(self, names: Sequence[str]) -> Iterator[tuple[int, Any]]:
        paths = [self._files[name] for name in names]
        files = [numbered_lines(path, self.layout.encoding) for path in paths]
        for number, lines in enumerate(zip_longest(*files), 1):
            texts = ["" if line is None else line[1].rstrip("\n") for line in lines]
            if not any(map(str.strip, texts)):
                yield number, BlankRecord()
            elif None in lines:
                # A line may be missing anywhere, so no record can be trusted.
                longer = next(path for path, text in zip(paths, texts, strict=True) if text.strip())
                raise DataError(
                    f"it has {number - 1:,} lines, and {longer} has more. Parallel files must have a line for each "
                    'record. To choose among files, give the path as {"text": FILE, "label": FILE}.',
                    paths[lines.index(None)],
                )
            else:
                yield number, self._row(names, texts)

    def _row(self, names: Sequence[str], texts: Sequence[str]) -> Record | DataError:
        for name, text in zip(names, texts, strict=True):
            try:
                check_decoded(text)
            except DataError as error:
                return error.at(self._files[name])
        return dict(zip(names, texts, strict=True))

    @cached_property
    def _files(self) -> dict[str, str]:
        if isinstance(self.data, Mapping):
            return {name: os.fspath(path) for name, path in self.data.items()}
        paths = [path for path in sorted(Path(cached_path(self.data)).glob("[!.]*")) if path.is_file()]
        names = [path.stem if path.suffix in _COMPRESSED else path.name for path in paths]
        if not paths or any(Path(name).suffix.lower() in _WHOLE_DATA_SETS for name in names):
            raise DataError(
                "this is a folder, and not one with a file for each column. "
                "Name one of its files, or read them all with the `sharded` reader.",
                self.data,
            )
        return dict(zip(_column_names(names), map(str, paths), strict=True))


def _column_names(files: list[str]) -> list[str]:
    """What tells the files apart: train.en and train.de are `en` and `de`, and train_text.txt is `text`."""
    names = [_USUAL_FILES.get(file, file.removesuffix(".txt")) for file in files]
    parts = [re.split(r"(?<=[._-])", name) for name in names]
    shared = len(list(takewhile(lambda same: len(set(same)) == 1, zip(*(own[:-1] for own in parts), strict=False))))
    short = ["".join(own[shared:]) for own in parts]
    return short if len(set(short)) == len(files) else files
