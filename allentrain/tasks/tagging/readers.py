"""Readers of sentences that have a tag for each token."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, override

from allentrain.common.checks import DataError
from allentrain.common.file_utils import check_decoded
from allentrain.common.tag_schemes import (
    OUTSIDE,
    TagScheme,
    as_meant,
    convert_tags,
    is_span_tag,
    split_tag,
    tags_to_spans,
    with_prefixes,
)
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.record_reader import RecordReader, RolesReader
from allentrain.data.fields import Field, MetadataField, SequenceLabelField, TextField
from allentrain.data.formats.opening import open_source
from allentrain.data.formats.records import Records
from allentrain.data.formats.sample import FileSample
from allentrain.data.formats.sentences import (
    POS_NAMES,
    TAG_NAMES,
    TOKEN_NAMES,
    TOKENS,
    Layer,
    Sentence,
    SentenceSource,
    named,
)
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import Token


class TaggingReader(RecordReader):
    """Makes instances with the fields `tokens`, `tags` and `metadata`, which holds the `words`.

    Args:
        convert_to_coding_scheme: Rewrites span tags, whatever their scheme, as valid tags of this one.
        label_namespace: The part of the vocabulary that holds the tags. It must be the model's.
    """

    for_task = "tagging"

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        convert_to_coding_scheme: TagScheme | None = None,
        label_namespace: str = "labels",
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, **kwargs)
        self.convert_to_coding_scheme = convert_to_coding_scheme
        self.label_namespace = label_namespace

    def text_to_instance(self, tokens: Sequence[Token] | Sequence[str], tags: Sequence[str] | None = None) -> Instance:
        text = TextField(tokens, self._token_indexers)
        fields: dict[str, Field[Any]] = {"tokens": text, "metadata": MetadataField({"words": text.words})}
        if tags is not None:
            fields["tags"] = SequenceLabelField(self._converted(tags), text, self.label_namespace)
        return Instance(fields)

    def _converted(self, tags: Sequence[str]) -> Sequence[str]:
        return convert_tags(tags, self.convert_to_coding_scheme) if self.convert_to_coding_scheme else tags

    def _tokens(self, words: list[str]) -> Sequence[Token] | Sequence[str]:
        """Plain words are cheaper, but a subclass's own `text_to_instance` expects tokens."""
        is_ours = type(self).text_to_instance.__module__.startswith("allentrain.")
        return words if is_ours else [Token(word) for word in words]


class SentenceReader(TaggingReader, RolesReader):
    """Reads a text format of its own, and also sentences in any format of records.

    Args:
        tag_names: What tags that are numbers stand for, from 0, unless the data says so itself.
        sentence_column: In a table with a token in each row, the column that tells the sentences apart. It is found
            without this if it has a name such as `sentence_id`.
        io_tags: With `convert_to_coding_scheme`, each run of a label that has no prefix, such as `PERSON`, is a span.
    """

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        *,
        tag_names: Sequence[str] | None = None,
        sentence_column: str | int | None = None,
        io_tags: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, **kwargs)
        self._tag_names = tag_names
        self._sentence_column = sentence_column
        self._io_tags = io_tags

    def _layers(self) -> list[Layer]:
        return [Layer(TOKENS, 0, [TOKEN_NAMES]), self._layer_of_tags(-1)]

    def _layer_of_tags(self, key: str | int) -> Layer:
        usual_names = [TAG_NAMES] if self.convert_to_coding_scheme else [TAG_NAMES, POS_NAMES]
        return Layer("tags", key, usual_names, is_gold=True, numbers_stand_for=self._tag_names)

    def _own_records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        return RecordReader._records(self, file_path, labelled)

    def _sentence_in(self, record: Any, labelled: bool) -> Sentence:
        """Of one of its own records."""
        raise NotImplementedError

    def _instance_of(self, sentence: Sentence) -> Instance:
        tags = self._tags(sentence, "tags", self.convert_to_coding_scheme)
        return self.text_to_instance(self._words(sentence), tags)

    @override
    def _records(self, file_path: Any, labelled: bool) -> Iterable[tuple[int, Any]]:
        sentences = self._sentence_source(file_path)
        return self._own_records(file_path, labelled) if sentences is None else sentences.sentences(labelled)

    @override
    def raw_texts(self, file_path: Any) -> Records | None:
        if type(self)._read is not RecordReader._read:  # A subclass has a format of its own.
            return None
        sentences = self._sentence_source(file_path)
        return None if sentences is None else sentences.raw_texts()

    def _sentence_source(self, data: Any) -> SentenceSource | None:
        """`None` for a file of its own format."""
        source = self._source(data)
        sentences = SentenceSource(source, self._layers(), self._sentence_column)
        if source.format not in ("table", "workbook"):
            return None if source.format in ("label_first", "fasttext") else sentences
        # What `header` says of the training file need not hold for this one.
        as_it_says = open_source(data, source.layout._replace(header=None), self._mends)
        by_names = SentenceSource(as_it_says, self._layers(), self._sentence_column)
        if not source.layout.header and by_names.has_header():
            return by_names
        if source.format == "workbook":
            return sentences
        is_table = source.layout.header is not None and FileSample(data, self.encoding).format != "conll"
        return sentences if is_table else None

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        sentence = record if isinstance(record, Sentence) else self._named(self._sentence_in(record, labelled))
        if not all(map(str.strip, sentence.layers[TOKENS])):
            sentence = self._without_empty_tokens(sentence)
        return self._instance_of(sentence)

    def _named(self, sentence: Sentence) -> Sentence:
        if self._tag_names:
            for layer in self._layers():
                if layer.role in sentence.layers:
                    sentence.layers[layer.role] = named(sentence.layers[layer.role], layer.numbers_stand_for)
        return sentence

    def _without_empty_tokens(self, sentence: Sentence) -> Sentence:
        """They are left out, unless that loses an entity's first or last word, or joins two."""
        words = sentence.layers[TOKENS]
        kept = [place for place, word in enumerate(words) if word.strip(" \t\r\n")]
        for role, tags in sentence.layers.items():
            if not kept or (role != TOKENS and not _has_the_same_spans(tags, kept)):
                place = min(set(range(len(words))) - set(kept))
                raise DataError("the token is empty.", line=sentence.line_of(place))
        self._mends.add("empty tokens left out", len(words) - len(kept))
        return sentence.only(kept)

    def _words(self, sentence: Sentence) -> Sequence[Token] | Sequence[str]:
        return self._tokens(list(map(sys.intern, sentence.layers[TOKENS])))  # A dataset keeps them, for predictions.

    def _tags(self, sentence: Sentence, role: str, scheme: TagScheme | None = None) -> list[str] | None:
        """With a `scheme`, they must be span tags."""
        if role not in sentence.layers:
            return None
        tags = sentence.layers[role]
        if scheme and (meant := as_meant(tags)) != tags:
            outside = meant.count(OUTSIDE) - tags.count(OUTSIDE)
            self._mends.add("tags 0 or o read as O", outside)
            self._mends.add("tags such as b-X or X-B read as B-X", sum(map(str.__ne__, meant, tags)) - outside)
            tags = meant
        if scheme and self._io_tags:
            tags = with_prefixes(tags)
        checked = {}
        for tag in dict.fromkeys(tags):
            try:
                checked[tag] = self._checked_label(tag)
                if scheme:
                    split_tag(checked[tag])
            except DataError as error:
                raise error.at(None, sentence.line_of(tags.index(tag))) from None
        return list(map(checked.__getitem__, tags))


def _has_the_same_spans(tags: list[str], kept: list[int]) -> bool:
    if not all(is_span_tag(tag) or tag in ("B", "I") for tag in tags):
        return True
    tags = as_meant(tags)
    after = tags_to_spans([tags[place] for place in kept])
    return tags_to_spans(tags) == [(label, (kept[first], kept[last])) for label, (first, last) in after]


@DatasetReader.register("sequence_tagging")
class SequenceTaggingDatasetReader(SentenceReader):
    """Reads one tagged sentence a line, as `word###TAG word###TAG`.

    Args:
        word_tag_delimiter: What stands between a word and its tag.
        token_delimiter: What stands between one tagged word and the next. With null, it is any white space.
    """

    def __init__(
        self,
        word_tag_delimiter: str = "###",
        token_delimiter: str | None = None,
        token_indexers: dict[str, TokenIndexer] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, **kwargs)
        self._word_tag_delimiter = word_tag_delimiter
        self._token_delimiter = token_delimiter

    @override
    def _sentence_in(self, record: Any, labelled: bool) -> Sentence:
        words, tags = [], []
        for pair in filter(None, check_decoded(record).strip().split(self._token_delimiter)):
            word, _, tag = pair.rpartition(self._word_tag_delimiter)
            if labelled and not word:
                raise DataError(f"{pair!r} is not a word and a tag joined by {self._word_tag_delimiter}.")
            words.append(word or pair)
            tags.append(tag)
        return Sentence({TOKENS: words, "tags": tags} if labelled else {TOKENS: words})
