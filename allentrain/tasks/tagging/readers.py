"""Readers of sentences that have a tag for each token."""

from collections.abc import Sequence
from typing import Any, override

from allentrain.common.checks import DataError
from allentrain.common.file_utils import check_decoded
from allentrain.common.tag_schemes import TagScheme, as_meant, convert_tags
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.record_reader import RecordReader
from allentrain.data.fields import Field, MetadataField, SequenceLabelField, TextField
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
        return convert_tags(as_meant(tags), self.convert_to_coding_scheme) if self.convert_to_coding_scheme else tags

    def _tokens(self, words: list[str]) -> Sequence[Token] | Sequence[str]:
        """Plain words are cheaper, but a subclass's own `text_to_instance` expects tokens."""
        is_ours = type(self).text_to_instance.__module__.startswith("allentrain.")
        return words if is_ours else [Token(word) for word in words]


@DatasetReader.register("sequence_tagging")
class SequenceTaggingDatasetReader(TaggingReader):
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
    def _parse(self, record: Any, labelled: bool) -> Instance:
        words, tags = [], []
        for pair in filter(None, check_decoded(record).strip().split(self._token_delimiter)):
            word, _, tag = pair.rpartition(self._word_tag_delimiter)
            if labelled and not word:
                raise DataError(f"{pair!r} is not a word and a tag joined by {self._word_tag_delimiter}.")
            words.append(word or pair)
            tags.append(tag)
        checked_tags = list(map(self._checked_label, tags)) if labelled else None
        return self.text_to_instance(self._tokens(words), checked_tags)
