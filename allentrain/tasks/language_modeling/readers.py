"""The reader of running text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, override

from allentrain.common.checks import ConfigurationError, DataError, check_positive
from allentrain.common.file_utils import check_decoded, numbered_lines
from allentrain.common.util import END_SYMBOL, lazy_groups_of
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.record_reader import RecordReader
from allentrain.data.fields import TextField
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import CharacterTokenizer, PretrainedTransformerTokenizer, Token, Tokenizer

_LINES_AT_ONCE = 1000
# A block is no record of the file's, so it has neither a line nor an origin. `validation_split` then takes each by
# itself, and refuses a validation reader that cuts other blocks, which would overlap those that are trained on.
_NO_LINE = 0


class _Part(NamedTuple):
    """`start` and `end` are shares of the file's characters."""

    path: str
    start: float
    end: float


def _part_of(data_path: Any) -> _Part:
    if not isinstance(data_path, Mapping):
        return _Part(data_path, 0, 1)
    given = {"start": 0, "end": 1, **data_path}
    if given.keys() != set(_Part._fields) or not 0 <= given["start"] < given["end"] <= 1:
        raise ConfigurationError('A part of a file is written {"path": FILE, "start": 0, "end": 0.9}.')
    return _Part(given["path"], given["start"], given["end"])


@DatasetReader.register("language_modeling")
class LanguageModelingReader(RecordReader):
    """Cuts a text into blocks that overlap by one token, so that each token but the very first is predicted once.

    The data path may be `{"path": ..., "start": 0.9, "end": 1}`, for that share of the file's characters.

    Args:
        tokenizer: Splits the text into tokens. Without one, each character is a token. A tokenizer of words drops the
            line ends, so each gets the token `@end@`.
        block_size: How many tokens are predicted in one block. A model sees no further back than its block's start.
    """

    for_task = "language_modeling"

    def __init__(
        self,
        tokenizer: Tokenizer | None = None,
        token_indexers: dict[str, TokenIndexer] | None = None,
        block_size: int = 128,
        encoding: str = "utf-8",
        max_instances: int | None = None,
    ) -> None:
        super().__init__(token_indexers, encoding, max_instances=max_instances)
        check_positive(block_size=block_size)
        self._tokenizer = tokenizer or CharacterTokenizer()
        self._block_size = block_size
        self.keeps_spaces = isinstance(self._tokenizer, CharacterTokenizer | PretrainedTransformerTokenizer)

    @override
    def _records(self, file_path: Any, labelled: bool) -> Iterable[tuple[int, Any]]:
        tokens: list[Any] = []
        for lines in lazy_groups_of(self._lines(file_path), _LINES_AT_ONCE):
            tokens += self._tokens("".join(lines))
            whole = max(0, len(tokens) - 1) // self._block_size * self._block_size
            for start in range(0, whole, self._block_size):
                yield _NO_LINE, tokens[start : start + self._block_size + 1]
            del tokens[:whole]
        if len(tokens) > 1:
            yield _NO_LINE, tokens

    def _lines(self, file_path: Any) -> Iterator[str]:
        part = _part_of(file_path)
        size = sum(len(text) for _, text in numbered_lines(part.path, self.encoding))
        # Both count from the start of the line in hand.
        start = int(part.start * size)
        end = int(part.end * size)
        for number, text in numbered_lines(part.path, self.encoding):
            try:
                within = check_decoded(text)[max(0, start) : max(0, end)]
            except DataError as error:
                raise error.at(part.path, number) from None
            if within:
                yield within
            start -= len(text)
            end -= len(text)

    def _tokens(self, text: str) -> Sequence[Any]:
        if isinstance(self._tokenizer, PretrainedTransformerTokenizer):
            return [token for token in self._tokenizer.tokenize(text) if token.idx is not None]
        if self.keeps_spaces:
            return self._tokenizer.tokenize_for_field(text)
        lines = [[*self._tokenizer.tokenize(line), Token(END_SYMBOL)] for line in text.split("\n")]
        return [token for line in lines for token in line][:-1]

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        return Instance({"tokens": TextField(record, self._token_indexers)})

    def text_to_instance(self, text: str) -> Instance:
        tokens = self._tokens(text)
        if not tokens:
            raise DataError("the text is empty, so there is nothing to go on from.")
        return self._parse(tokens, labelled=False)
