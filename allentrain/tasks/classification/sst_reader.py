"""The reader of the Stanford Sentiment Treebank."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from typing_extensions import override

from allentrain.common.checks import DataError
from allentrain.common.file_utils import check_decoded
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.record_reader import RecordReader
from allentrain.data.dataset_readers.records import BlankRecord
from allentrain.data.fields import LabelField, TextField
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import Token, Tokenizer

# What each of the scores 0 to 4 becomes. With two classes, neutral phrases are left out.
_CLASSES = {"5-class": "01234", "3-class": "00122", "2-class": "00-11"}
_PARTS = re.compile(r"\(\s*([^\s()]*)|\)|[^ \t\r\n()]+")


class _Phrase(NamedTuple):
    words: list[str]
    label: str
    sentence: list[str]


@DatasetReader.register("sst_tokens")
class SstReader(RecordReader):
    """Reads one bracketed tree a line. With `use_subtrees`, each phrase is an instance too."""

    for_task = "classification"

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        tokenizer: Tokenizer | None = None,
        use_subtrees: bool = False,
        granularity: Literal["5-class", "3-class", "2-class"] = "5-class",
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, **kwargs)
        self._tokenizer = tokenizer
        self._use_subtrees = use_subtrees
        self._classes = _CLASSES[granularity]

    @override
    def _records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        for number, line in super()._records(file_path, labelled):
            if not line.strip():
                yield number, BlankRecord()
                continue
            try:
                phrases = _phrases(check_decoded(line))
            except DataError as error:
                yield number, error
                continue
            for score, words in phrases if self._use_subtrees and labelled else phrases[:1]:
                if not labelled or self._classes[score] != "-":
                    yield number, _Phrase(words, self._classes[score], sentence=phrases[0][1])

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        instance = self.text_to_instance(record.words, record.label if labelled else None)
        instance.origin = record.sentence
        return instance

    def text_to_instance(self, tokens: Sequence[Token] | Sequence[str], label: str | None = None) -> Instance:
        if self._tokenizer is not None:
            tokens = self._tokenizer.tokenize_for_field(" ".join(map(str, tokens)))
        instance = Instance({"tokens": TextField(tokens, self._token_indexers)})
        if label is not None:
            instance.add_field("label", LabelField(label))
        return instance


def _phrases(tree: str) -> list[tuple[int, list[str]]]:
    """Each node's score and words, with parents before their children."""
    phrases: list[tuple[int, list[str]]] = []
    unclosed: list[list[str]] = []
    for part in _PARTS.finditer(tree.strip()):
        if not unclosed and (phrases or part[1] is None):
            raise DataError("a line must be one tree in brackets, such as (3 (2 It) (4 works)).")
        if part[1] is not None:
            if part[1] not in tuple("01234"):
                raise DataError(f"a bracket must open with a score from 0 to 4, not {part[1]!r}.")
            unclosed.append([])
            phrases.append((int(part[1]), unclosed[-1]))
        elif part[0] == ")":
            unclosed.pop()
        else:
            for words in unclosed:
                words.append(part[0])
    if unclosed:
        raise DataError("a bracket is not closed.")
    return phrases
