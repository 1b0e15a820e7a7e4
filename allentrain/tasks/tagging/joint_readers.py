"""Readers whose instances have labels for several heads."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, override

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.file_utils import check_decoded, numbered_lines
from allentrain.common.tag_schemes import TagScheme, convert_tags
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.fields import LabelField, SequenceLabelField
from allentrain.data.formats.records import BlankRecord
from allentrain.data.formats.sentences import TOKEN_NAMES, TOKENS, Layer, Sentence
from allentrain.data.formats.source import fold
from allentrain.data.instance import Instance
from allentrain.data.multitask.readers import own_namespace
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import Token
from allentrain.tasks.tagging.conll_readers import ColumnsReader
from allentrain.tasks.tagging.readers import TaggingReader

_WORDS_FILE = "seq.in"
_GOLD_FILES = ("seq.out", "label")


class _Line(NamedTuple):
    path: str
    text: str


@DatasetReader.register("snips")
class SnipsReader(TaggingReader):
    """Reads a folder of parallel files: words in `seq.in`, slot tags in `seq.out` and intents in `label`.

    The fields are `tokens`, `tags` and `label`.

    Args:
        slot_namespace: The part of the vocabulary that holds the tags. The default is that of a head named `slots`.
        intent_namespace: The part of the vocabulary that holds the intents. The default is that of a head named
            `intent`.
    """

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        slot_namespace: str = own_namespace("slots"),
        intent_namespace: str = own_namespace("intent"),
        convert_to_coding_scheme: TagScheme | None = None,
        encoding: str = "utf-8",
        allow_similar_labels: bool = False,
        max_instances: int | None = None,
        skip_bad_records: bool = False,
    ) -> None:
        # The keys are spelt out to leave out label_namespace, which could be only one head's.
        settings = {"encoding": encoding, "allow_similar_labels": allow_similar_labels, "max_instances": max_instances}
        super().__init__(token_indexers, convert_to_coding_scheme, slot_namespace, **settings)
        self.skip_bad_records = skip_bad_records
        self._intent_namespace = intent_namespace

    @override
    def _records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        names = [_WORDS_FILE, *_GOLD_FILES] if labelled else [_WORDS_FILE]
        paths = [f"{str(file_path).rstrip('/')}/{name}" for name in names]
        files = [numbered_lines(path, self.encoding) for path in paths]
        for number, lines in enumerate(zip_longest(*files, fillvalue=(0, "")), 1):
            if any(text.strip() for _, text in lines):
                yield number, [_Line(path, text) for path, (_, text) in zip(paths, lines, strict=True)]
            elif not labelled:
                yield number, BlankRecord()

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        for path, text in record:
            try:
                if not check_decoded(text).strip():
                    raise DataError("this line is empty or missing, but the other files have one here.")
            except DataError as error:
                raise error.at(path) from None
        words = self._tokens(record[0].text.split())
        if not labelled:
            return self.text_to_instance(words)
        _, slots, intent = record
        tags = slots.text.split()
        if len(tags) != len(words):
            raise DataError(f"there are {len(tags)} tags for the {len(words)} words in seq.in.", slots.path)
        return self.text_to_instance(words, list(map(self._checked_label, tags)), self._checked_label(intent.text))

    def text_to_instance(
        self, tokens: Sequence[Token] | Sequence[str], tags: Sequence[str] | None = None, label: str | None = None
    ) -> Instance:
        instance = super().text_to_instance(tokens, tags)
        if label is not None:
            instance.add_field("label", LabelField(label, self._intent_namespace))
        return instance


@DatasetReader.register("conll_columns")
class ConllColumnsReader(ColumnsReader):
    """Reads a CoNLL file with a column of tags for each of a multitask model's heads.

    Args:
        tag_columns: Each head's column, from 0, as in `{pos: 1, ner: 3}`. Its tags go to the field `HEAD_tags`, and to
            the head's part of the vocabulary.
        token_column: The column that holds the tokens. The first is 0, and the last is -1.
        convert_to_coding_scheme: For each head that it names, the scheme in which its span tags are rewritten, as in
            `{ner: 'BIOUL'}`.
    """

    def __init__(
        self,
        tag_columns: Mapping[str, int],
        token_column: int = 0,
        token_indexers: dict[str, TokenIndexer] | None = None,
        convert_to_coding_scheme: Mapping[str, TagScheme] | None = None,
        encoding: str = "utf-8",
        allow_similar_labels: bool = False,
        max_instances: int | None = None,
        skip_bad_records: bool = False,
    ) -> None:
        super().__init__(
            token_indexers, encoding=encoding, allow_similar_labels=allow_similar_labels, max_instances=max_instances
        )
        self.skip_bad_records = skip_bad_records
        self._tag_columns = tag_columns
        self._token_column = token_column
        self._schemes = convert_to_coding_scheme or {}
        if not self._schemes.keys() <= tag_columns.keys():
            raise ConfigurationError(f"convert_to_coding_scheme can name only {', '.join(tag_columns)}.")

    @override
    def _layers(self) -> list[Layer]:
        heads = [
            Layer(f"{head}_tags", column, [(fold(f"{head}_tags"), fold(head))], is_gold=True)
            for head, column in self._tag_columns.items()
        ]
        return [Layer(TOKENS, self._token_column, [TOKEN_NAMES]), *heads]

    @override
    def _instance_of(self, sentence: Sentence) -> Instance:
        instance = self.text_to_instance(self._words(sentence))
        text: Any = instance["tokens"]
        for head in self._tag_columns:
            scheme = self._schemes.get(head)
            tags = self._tags(sentence, f"{head}_tags", scheme)
            if tags is not None:
                converted = convert_tags(tags, scheme) if scheme else tags
                instance.add_field(f"{head}_tags", SequenceLabelField(converted, text, own_namespace(head)))
        return instance
