"""The reader of treebanks in CoNLL-U."""

from collections.abc import Sequence
from typing import Any, override

from allentrain.common.checks import DataError
from allentrain.common.limits import check_parsed_words
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.fields import Field, MetadataField, SequenceLabelField, TextField
from allentrain.data.formats.conll import CONLLU_WIDTH
from allentrain.data.formats.sentences import POS_NAMES, TOKEN_NAMES, TOKENS, Layer, Sentence
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import Token, Tokenizer
from allentrain.tasks.tagging.conll_readers import ColumnsReader

_FORM, _UPOS, _XPOS, _HEAD, _RELATION = 1, 3, 4, 6, 7
_NO_TAG = "_"
_NO_VALUES = {"", "_", "None"}
HEAD_NAMES = ("head", "heads", "head indices")
RELATION_NAMES = ("deprel", "deprels", "head tags", "dep", "deps", "relation", "relations")


@DatasetReader.register("universal_dependencies")
class UniversalDependenciesDatasetReader(ColumnsReader):
    """Reads the basic trees of CoNLL-U, or of records with `tokens`, `upos`, `head` and `deprel`.

    The fields are `words`, `pos_tags`, `head_tags` and `head_indices`.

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
        skip_bad_records: bool = False,
        tag_names: Sequence[str] | None = None,
        sheet: str | int | None = None,
    ) -> None:
        super().__init__(
            token_indexers,
            encoding=encoding,
            allow_similar_labels=allow_similar_labels,
            max_instances=max_instances,
            skip_bad_records=skip_bad_records,
            tag_names=tag_names,
            sheet=sheet,
        )
        self.tokenizer = tokenizer
        self._pos_column = _XPOS if use_language_specific_pos else _UPOS
        self._pos_names = ("xpos", "xpostag") if use_language_specific_pos else POS_NAMES

    @override
    def _layers(self) -> list[Layer]:
        return [
            Layer(TOKENS, _FORM, [TOKEN_NAMES]),
            Layer("parts of speech", self._pos_column, [self._pos_names], is_required=False),
            Layer("heads", _HEAD, [HEAD_NAMES], is_gold=True, is_numbers=True, tells_tokens=True),
            Layer(
                "relations",
                _RELATION,
                [RELATION_NAMES],
                is_gold=True,
                numbers_stand_for=self._tag_names,
                tells_tokens=True,
            ),
        ]

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        if isinstance(record, Sentence):
            record = self._only_words(record)
            if not labelled:
                record.layers.pop("heads", None)
        return super()._parse(record, labelled)

    @override
    def _sentence_in(self, record: Any, labelled: bool) -> Sentence:
        if record.width != CONLLU_WIDTH:
            raise DataError(f"CoNLL-U has 10 columns with tabs between them, not {record.width}.")
        for number, (line, cells) in enumerate(record.rows, 1):
            if cells[0] != str(number):
                raise DataError(f"word {number} has the id {cells[0]!r}. Is a blank line missing?", line=line)
        return super()._sentence_in(record, labelled)

    @override
    def _without_empty_tokens(self, sentence: Sentence) -> Sentence:
        """Each word has its place in the tree, so none can be left out."""
        words = sentence.layers[TOKENS]
        if "" in words:
            raise DataError("the token is empty.", line=sentence.line_of(words.index("")))
        return sentence

    @override
    def _instance_of(self, sentence: Sentence) -> Instance:
        if "heads" not in sentence.layers:
            return self.text_to_instance(self._words(sentence), sentence.layers.get("parts of speech"))
        heads = sentence.layers["heads"]
        for place, head in enumerate(heads):
            if not _may_be_head(head, place + 1, len(heads)):
                cause = f"the head must be 0 or the id of another word, not {head!r}."
                raise DataError(cause, line=sentence.line_of(place))
        dependencies = list(zip(self._tags(sentence, "relations") or [], map(int, heads), strict=True))
        return self.text_to_instance(self._words(sentence), sentence.layers.get("parts of speech"), dependencies)

    def _only_words(self, sentence: Sentence) -> Sentence:
        """Records that were made of CoNLL-U often keep its multiword tokens and empty nodes, which have no head."""
        if not {"heads", "relations"} <= sentence.layers.keys():
            return sentence
        heads = sentence.layers["heads"]
        arcs = list(zip(heads, sentence.layers["relations"], strict=True))
        kept = [place for place, arc in enumerate(arcs) if not _NO_VALUES.issuperset(arc)]
        are_few = 2 * len(kept) > len(arcs)  # Otherwise the tree is unfinished.
        if not are_few or not all(_may_be_head(heads[place], word, len(kept)) for word, place in enumerate(kept, 1)):
            return sentence
        self._mends.add("multiword tokens and empty nodes left out", len(arcs) - len(kept))
        return sentence.only(kept)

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
