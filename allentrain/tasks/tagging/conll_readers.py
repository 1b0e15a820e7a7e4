"""Readers of files with one token a line, and a blank line after each sentence."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any, Literal, NamedTuple, override

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.file_utils import check_decoded
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.fields import SequenceLabelField
from allentrain.data.formats.conll import ConllColumns, Row, read_sentences
from allentrain.data.formats.sample import FileSample
from allentrain.data.formats.sentences import (
    POS_NAMES,
    TAG_NAMES,
    TOKEN_NAMES,
    TOKENS,
    Layer,
    Sentence,
    has_numbered_sentences,
)
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import Token
from allentrain.tasks.tagging.readers import SentenceReader

_SENTENCES_TO_TELL_COLUMNS = 200


class Block(NamedTuple):
    """A sentence's rows, with the file's column for each role."""

    rows: list[Row]
    columns: Mapping[str, int]

    @property
    def width(self) -> int:
        _, cells = self.rows[0]
        return len(cells)


class ColumnsReader(SentenceReader):
    """Its own format is CoNLL, where the key of each of its layers is a column's number."""

    def _columns_in(self, file_path: str, top: list[list[Row]]) -> dict[str, int]:
        return {layer.role: int(layer.key) for layer in self._layers()}

    @override
    def finds_its_columns_in(self, file_path: str) -> bool:
        sample = FileSample(file_path, self.encoding)
        try:
            if sample.format in ("json_lines", "json_array"):
                return has_numbered_sentences(sample.columns)
            top = sample.sentences[:_SENTENCES_TO_TELL_COLUMNS] if sample.format == "conll" else []
        except DataError:  # Each line then gets its own answer.
            return False
        return ConllColumns(top).has_entities()

    @override
    def _own_records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        sentences = read_sentences(file_path, self.encoding)
        top = list(islice(sentences, _SENTENCES_TO_TELL_COLUMNS))
        width = ConllColumns(top).width
        roles = [layer.role for layer in self._layers() if labelled or not layer.is_gold]
        columns = {role: column for role, column in self._columns_in(file_path, top).items() if role in roles}
        for rows in chain(top, sentences):
            line, cells = next(((line, cells) for line, cells in rows if len(cells) != width), rows[0])
            if len(cells) == width:
                yield line, Block(rows, columns)
            else:
                yield line, DataError(f"this line has {len(cells)} columns, and the file's others have {width}.")

    @override
    def _sentence_in(self, record: Any, labelled: bool) -> Sentence:
        rows, columns = record
        width = record.width
        for role, column in columns.items():
            if not -width <= column < width:
                raise DataError(f"there is no column {column}: this line has {width}, which count from 0.")
            if role != TOKENS and (column - columns[TOKENS]) % width == 0:
                raise DataError("there is no tag column apart from the token column. Part columns with tabs or spaces.")
        lines = [line for line, _ in rows]
        layers = {role: [cells[column] for _, cells in rows] for role, column in columns.items()}
        for values in layers.values():
            if not "".join(values).isascii():
                for value, line in zip(values, lines, strict=True):
                    check_decoded(value, line)
        return Sentence(layers, lines)


@DatasetReader.register("tagging")
@DatasetReader.register("conll")
class ConllReader(ColumnsReader):
    """Reads tagged sentences: CoNLL's token a line, lists in records of any format, or a table with a token a row.

    Args:
        token_column: The name or the number of the column that holds the tokens. The first is 0, and the last is -1.
            Where the data cannot have that, a usual name such as `tokens` or `word` stands in.
        tag_column: The same for the tags, whose usual names are such as `ner_tags` and `tag`. With null, the data is
            unlabelled.
        training_layout: The columns of the CoNLL file that those numbers are for, such as `_ word _ _`, as `init`
            writes them. In a file that is laid out in another way, the tokens and the tags are then looked for.
    """

    def __init__(
        self,
        token_column: int | str = 0,
        tag_column: int | str | None = -1,
        *,
        training_layout: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._token_column = token_column
        self._tag_column = tag_column
        self._training_layout = training_layout
        if isinstance(token_column, str):
            self.text_key = token_column

    @override
    def _layers(self) -> list[Layer]:
        tags = [] if self._tag_column is None else [self._layer_of_tags(self._tag_column)]
        return [Layer(TOKENS, self._token_column, [TOKEN_NAMES]), *tags]

    @override
    def _columns_in(self, file_path: str, top: list[list[Row]]) -> dict[str, int]:
        """A model may meet a file that is laid out unlike the one that it was trained on."""
        found = ConllColumns(top)
        if self._columns_suit(found):
            return super()._columns_in(file_path, top)
        tokens = found.likeliest_tokens()
        tags = found.likeliest_tags(tokens)
        if (tokens, tags) != (self._token_column, self._tag_column):
            self._mends.warn(f"{file_path}: the tokens are read from column {tokens}, and any tags from column {tags}.")
        return {TOKENS: tokens, "tags": tags}

    def _columns_suit(self, found: ConllColumns) -> bool:
        tokens, tags = self._token_column, self._tag_column
        if isinstance(tokens, str) or isinstance(tags, str) or (tokens == 0 and found.are_numbered):
            return False
        if (tokens and found.width == 1) or (tokens == 0 and found.names_sentences(0)):
            return False
        wants_spans = self.convert_to_coding_scheme and found.with_spans
        is_laid_out_otherwise = self._training_layout not in (None, found.layout)
        if is_laid_out_otherwise and (wants_spans or tokens != found.likeliest_tokens()):
            return False
        return tags is None or not (wants_spans and found.lacks_spans(tags))


Annotation = Literal["ner", "pos", "chunk"]


@DatasetReader.register("conll2003")
class Conll2003DatasetReader(ColumnsReader):
    """Reads one token a line, in the four columns word, part of speech, chunk and named entity.

    Args:
        tag_label: Which column is to be predicted. It becomes the field `tags`; with null, there is none.
        feature_labels: Columns that are inputs, for a model of your own. Each becomes a field such as `pos_tags`.
    """

    _LAYERS: tuple[Annotation, ...] = ("pos", "chunk", "ner")

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        tag_label: Annotation | None = "ner",
        feature_labels: Sequence[Annotation] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, **kwargs)
        if not {tag_label, *feature_labels} <= {None, *self._LAYERS}:
            raise ConfigurationError(f"tag_label and feature_labels must be among {', '.join(self._LAYERS)}.")
        self.tag_label = tag_label
        self.feature_labels = feature_labels
        self.unused_arguments = [f"{layer}_tags" for layer in ("pos", "chunk", "ner") if layer not in feature_labels]

    @override
    def _layers(self) -> list[Layer]:
        usual_names = {"pos": POS_NAMES, "chunk": ("chunk tags", "chunk tag", "chunk"), "ner": TAG_NAMES}
        layers = [Layer(TOKENS, 0, [TOKEN_NAMES])]
        for column, name in enumerate(self._LAYERS, 1):
            is_input = name in self.feature_labels
            is_needed = is_input or name == self.tag_label
            names = self._tag_names if name == self.tag_label else None
            layers.append(Layer(name, column, [usual_names[name]], not is_input, is_needed, names))
        return layers

    @override
    def _sentence_in(self, record: Any, labelled: bool) -> Sentence:
        width = 1 + len(self._LAYERS)
        if labelled and record.width != width:
            raise DataError(f"this format has {width} columns, not {record.width}. The conll reader takes any number.")
        return super()._sentence_in(record, labelled)

    @override
    def _instance_of(self, sentence: Sentence) -> Instance:
        layers: dict[str, Any] = {name: sentence.layers.get(name) for name in self._LAYERS}
        if self.tag_label:
            scheme = None if self.tag_label == "pos" else self.convert_to_coding_scheme
            layers[self.tag_label] = self._tags(sentence, self.tag_label, scheme)
        return self.text_to_instance(self._words(sentence), *layers.values())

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
