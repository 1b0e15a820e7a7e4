"""The reader of the Stanford Sentiment Treebank."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, override

from allentrain.common.checks import DataError
from allentrain.common.file_utils import check_decoded
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.record_reader import RecordReader
from allentrain.data.fields import LabelField, TextField
from allentrain.data.formats.records import BlankRecord
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import Token, Tokenizer

# What each of the scores 0 to 4 becomes. With two classes, neutral phrases are left out.
_LEFT_OUT = "-"
_CLASSES = {"5-class": "01234", "3-class": "00122", "2-class": "00-11"}
_PARTS = re.compile(r"\(\s*(?P<score>[^\s()]*)|\)|[^ \t\r\n()]+")


class _Node(NamedTuple):
    score: int
    words: list[str]


class _Phrase(NamedTuple):
    words: list[str]
    label: str
    sentence: list[str]


@DatasetReader.register("sst_tokens")
class SstReader(RecordReader):
    """Reads the Stanford Sentiment Treebank: one bracketed tree a line, with a score from 0 to 4 at each node.

    Args:
        tokenizer: Splits the words anew, joined by spaces, as a pretrained model needs. Without one, they stay as the
            tree has them.
        use_subtrees: Makes an instance of each phrase, and not only of each whole sentence.
        granularity: `3-class` joins the two negative scores, and the two positive ones. `2-class` also leaves out what
            is neutral.
    """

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
                nodes = _nodes(check_decoded(line))
            except DataError as error:
                yield number, error
                continue
            root = nodes[0]
            if not (self._use_subtrees and labelled):
                nodes = [root]
            for node in nodes:
                label = self._classes[node.score]
                if not labelled or label != _LEFT_OUT:
                    yield number, _Phrase(node.words, label, sentence=root.words)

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


def _nodes(tree: str) -> list[_Node]:
    """With parents before their children."""
    nodes: list[_Node] = []
    unclosed: list[list[str]] = []
    for part in _PARTS.finditer(tree.strip()):
        if not unclosed and (nodes or part["score"] is None):
            raise DataError("a line must be one tree in brackets, such as (3 (2 It) (4 works)).")
        if part["score"] is not None:
            if part["score"] not in tuple("01234"):
                raise DataError(f"a bracket must open with a score from 0 to 4, not {part['score']!r}.")
            unclosed.append([])
            nodes.append(_Node(int(part["score"]), unclosed[-1]))
        elif part[0] == ")":
            unclosed.pop()
        else:
            for words in unclosed:
                words.append(part[0])
    if unclosed:
        raise DataError("a bracket is not closed.")
    return nodes
