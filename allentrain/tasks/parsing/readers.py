"""The reader of treebanks in CoNLL-U."""

from collections.abc import Sequence
from typing import Any, override

from allentrain.common.checks import DataError
from allentrain.common.limits import check_parsed_words
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.fields import Field, MetadataField, SequenceLabelField, TextField
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import Token, Tokenizer
from allentrain.tasks.tagging.conll_readers import ColumnsReader, width_of

_FORM, _UPOS, _XPOS, _HEAD, _RELATION = 1, 3, 4, 6, 7
_NO_TAG = "_"


@DatasetReader.register("universal_dependencies")
class UniversalDependenciesDatasetReader(ColumnsReader):
    """Reads the basic trees of a CoNLL-U file, as the fields `words`, `pos_tags`, `head_tags` and `head_indices`.

    Args:
        use_language_specific_pos: Takes the parts of speech from the column XPOS, in place of UPOS.
        tokenizer: Reads the words anew, joined by spaces, to add annotations such as spaCy's. It must keep the words as
            they are.
    """

    for_task = "parsing"

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        use_language_specific_pos: bool = False,
        tokenizer: Tokenizer | None = None,
        encoding: str = "utf-8",
        allow_similar_labels: bool = False,
        max_instances: int | None = None,
    ) -> None:
        super().__init__(
            token_indexers, encoding=encoding, allow_similar_labels=allow_similar_labels, max_instances=max_instances
        )
        self.tokenizer = tokenizer
        self._pos_column = _XPOS if use_language_specific_pos else _UPOS

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        if width_of(record) != 10:
            raise DataError(f"CoNLL-U has 10 columns with tabs between them, not {width_of(record)}.")
        for number, (line, cells) in enumerate(record, 1):
            if cells[0] != str(number):
                raise DataError(f"word {number} has the id {cells[0]!r}. Is a blank line missing?", line=line)
            if labelled and not _may_be_head(cells[_HEAD], number, len(record)):
                raise DataError(f"the head must be 0 or the id of another word, not {cells[_HEAD]!r}.", line=line)
        words = self._words(record, _FORM)
        tags = self._column(record, self._pos_column)
        if not labelled:
            return self.text_to_instance(words, tags)
        heads = map(int, self._column(record, _HEAD))
        dependencies = list(zip(self._tags(record, _RELATION), heads, strict=True))
        return self.text_to_instance(words, tags, dependencies)

    def text_to_instance(
        self,
        words: Sequence[Token] | Sequence[str],
        upos_tags: Sequence[str] | None = None,
        dependencies: Sequence[tuple[str, int]] | None = None,
    ) -> Instance:
        check_parsed_words(len(words))
        tokens = self.tokenizer.tokenize(" ".join(map(str, words))) if self.tokenizer else words
        text = TextField(tokens, self._token_indexers)
        metadata = {"words": text.words, "pos": upos_tags or [_NO_TAG] * len(words)}
        fields: dict[str, Field[Any]] = {"words": text, "metadata": MetadataField(metadata)}
        if upos_tags is not None:
            fields["pos_tags"] = SequenceLabelField(upos_tags, text, "pos")
        if dependencies is not None:
            fields["head_tags"] = SequenceLabelField([tag for tag, _ in dependencies], text, "head_tags")
            fields["head_indices"] = SequenceLabelField([head for _, head in dependencies], text, "head_index_tags")
        instance = Instance(fields)
        instance.origin = list(words)
        return instance


def _may_be_head(cell: str, word: int, length: int) -> bool:
    return cell.isdecimal() and int(cell) != word and int(cell) <= length
