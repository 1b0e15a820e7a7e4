"""Files in which each line has a text and its labels, with only spaces between them."""

import re
from collections.abc import Iterator
from typing import override

from allentrain.common.checks import DataError
from allentrain.common.file_utils import check_decoded, numbered_lines
from allentrain.data.formats.records import BlankRecord, Record
from allentrain.data.formats.source import Source

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S*)\s*")


class _LabelledLines(Source):
    has_own_names = False

    @override
    def rows(self) -> Iterator[tuple[int, Record | DataError]]:
        for number, line in numbered_lines(self.data, self.layout.encoding):
            row: Record | DataError
            try:
                row = self._row(check_decoded(line).strip()) if line.strip() else BlankRecord()
            except DataError as error:
                row = error
            yield number, row

    def _row(self, line: str) -> Record:
        raise NotImplementedError


class FastText(_LabelledLines):
    """Each word that starts with `__label__` is a label. Several are a list."""

    format = "fasttext"

    @override
    def _row(self, line: str) -> Record:
        labels = _FASTTEXT_LABEL.findall(line)
        return {"text": _FASTTEXT_LABEL.sub("", line).rstrip(), "label": labels if len(labels) > 1 else "".join(labels)}


class LabelFirst(_LabelledLines):
    """The first word is the label."""

    format = "label_first"

    @override
    def _row(self, line: str) -> Record:
        label, *text = line.split(maxsplit=1)
        return {"text": "".join(text), "label": label}
