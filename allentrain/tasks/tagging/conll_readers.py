"""Readers of files with one token a line, and a blank line after each sentence."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, Literal, override

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.file_utils import check_decoded
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.fields import SequenceLabelField
from allentrain.data.formats.conll import Row, read_sentences
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import Token
from allentrain.tasks.tagging.readers import TaggingReader


def width_of(rows: list[Row]) -> int:
    """How many columns a sentence has."""
    _, cells = rows[0]
    return len(cells)


def are_one_column(first: int, second: int, rows: list[Row]) -> bool:
    """Either may be negative, to count from the end."""
    return (first - second) % width_of(rows) == 0


class ColumnsReader(TaggingReader):
    """A record is a sentence's rows, each with its line number and its cells."""

    @override
    def _records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        width = None
        for rows in read_sentences(file_path, self.encoding):
            width = width or width_of(rows)
            line, cells = next(((line, cells) for line, cells in rows if len(cells) != width), rows[0])
            if len(cells) == width:
                yield line, rows
            else:
                yield line, DataError(f"this line has {len(cells)} columns, and the file's first token has {width}.")

    def _column(self, rows: list[Row], column: int) -> list[str]:
        width = width_of(rows)
        if not -width <= column < width:
            raise DataError(f"there is no column {column}: this line has {width}, which count from 0.")
        return [check_decoded(cells[column], line) for line, cells in rows]

    def _words(self, rows: list[Row], column: int) -> Sequence[Token] | Sequence[str]:
        words = self._column(rows, column)
        if "" in words:
            line, _ = rows[words.index("")]
            raise DataError("the token is empty.", line=line)
        return self._tokens(list(map(sys.intern, words)))  # A dataset keeps them, for the predictions.

    def _tags(self, rows: list[Row], column: int) -> list[str]:
        return [self._checked_label(tag, line) for tag, (line, _) in zip(self._column(rows, column), rows, strict=True)]


@DatasetReader.register("conll")
class ConllReader(ColumnsReader):
    """Reads one token a line, with its tag in another column, and a blank line after each sentence.

    Args:
        token_column: The column that holds the tokens. The first is 0, and the last is -1.
        tag_column: The column that holds the tags. The first is 0, and the last is -1. With null, the data is
            unlabelled.
    """

    def __init__(self, token_column: int = 0, tag_column: int | None = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._token_column = token_column
        self._tag_column = tag_column

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        words = self._words(record, self._token_column)
        if not labelled or self._tag_column is None:
            return self.text_to_instance(words)
        if are_one_column(self._tag_column, self._token_column, record):
            raise DataError("there is no tag column apart from the token column. Part columns with tabs or spaces.")
        return self.text_to_instance(words, self._tags(record, self._tag_column))


Layer = Literal["ner", "pos", "chunk"]


@DatasetReader.register("conll2003")
class Conll2003DatasetReader(ColumnsReader):
    """Reads one token a line, in the four columns word, part of speech, chunk and named entity.

    Args:
        tag_label: Which column is to be predicted. It becomes the field `tags`; with null, there is none.
        feature_labels: Columns that are inputs, for a model of your own. Each becomes a field such as `pos_tags`.
    """

    _LAYERS: tuple[Layer, ...] = ("pos", "chunk", "ner")

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        tag_label: Layer | None = "ner",
        feature_labels: Sequence[Layer] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, **kwargs)
        if not {tag_label, *feature_labels} <= {None, *self._LAYERS}:
            raise ConfigurationError(f"tag_label and feature_labels must be among {', '.join(self._LAYERS)}.")
        self.tag_label = tag_label
        self.feature_labels = feature_labels
        self.unused_arguments = [f"{layer}_tags" for layer in ("pos", "chunk", "ner") if layer not in feature_labels]

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        width = 1 + len(self._LAYERS)
        if labelled and width_of(record) != width:
            raise DataError(
                f"this format has {width} columns, not {width_of(record)}. The conll reader takes any number."
            )
        layers: list[Any] = [None] * len(self._LAYERS)
        for index, layer in enumerate(self._LAYERS):
            if labelled and layer == self.tag_label:
                layers[index] = self._tags(record, index + 1)
            elif labelled or layer in self.feature_labels:
                layers[index] = self._column(record, index + 1)
        return self.text_to_instance(self._words(record, 0), *layers)

    def text_to_instance(
        self,
        tokens: Sequence[Token] | Sequence[str],
        pos_tags: Sequence[str] | None = None,
        chunk_tags: Sequence[str] | None = None,
        ner_tags: Sequence[str] | None = None,
    ) -> Instance:
        instance = super().text_to_instance(tokens)
        text: Any = instance["tokens"]
        for layer, tags in zip(self._LAYERS, (pos_tags, chunk_tags, ner_tags), strict=False):
            if tags is None and layer in self.feature_labels:
                raise DataError(f"the model needs {layer} tags as input. Use --use-dataset-reader on a file with them.")
            if tags is None or layer not in (self.tag_label, *self.feature_labels):
                continue
            tags = tags if layer == "pos" else self._converted(tags)
            if layer in self.feature_labels:
                instance.add_field(f"{layer}_tags", SequenceLabelField(tags, text, f"{layer}_tags"))
            if layer == self.tag_label:
                instance.add_field("tags", SequenceLabelField(tags, text, self.label_namespace))
        return instance


@DatasetReader.register("conll2000")
class Conll2000DatasetReader(Conll2003DatasetReader):
    """Reads one token a line, in the three columns word, part of speech and chunk."""

    _LAYERS = ("pos", "chunk")

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        tag_label: Literal["pos", "chunk"] | None = "chunk",
        feature_labels: Sequence[Literal["pos", "chunk"]] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, tag_label, feature_labels, **kwargs)
