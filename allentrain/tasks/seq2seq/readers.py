"""The reader of pairs of a source and a target."""

import csv
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from typing_extensions import override

from allentrain.common.checks import ConfigurationError, DataError, check_positive
from allentrain.common.file_utils import check_decoded, numbered_lines
from allentrain.common.util import END_SYMBOL, START_SYMBOL
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.record_reader import RecordReader
from allentrain.data.fields import Field, MetadataField, TextField
from allentrain.data.formats.table import table_rows
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import PretrainedTransformerTokenizer, Token, Tokenizer


@DatasetReader.register("seq2seq")
class Seq2SeqDatasetReader(RecordReader):
    """Reads a source and a target from each row of a table with no header, as `source_tokens` and `target_tokens`.

    The target's tokenizer and indexers are by default the source's. A pretrained tokenizer adds its own special
    tokens, so it gets no start and end symbols. `source_prefix` goes before each source, as T5 expects.
    """

    for_task = "seq2seq"
    text_key = "source"

    def __init__(
        self,
        source_tokenizer: Tokenizer | None = None,
        target_tokenizer: Tokenizer | None = None,
        source_token_indexers: dict[str, TokenIndexer] | None = None,
        target_token_indexers: dict[str, TokenIndexer] | None = None,
        source_add_start_token: bool = True,
        source_add_end_token: bool = True,
        target_add_start_token: bool = True,
        target_add_end_token: bool = True,
        start_symbol: str = START_SYMBOL,
        end_symbol: str = END_SYMBOL,
        delimiter: str = "\t",
        source_max_tokens: int | None = None,
        target_max_tokens: int | None = None,
        quoting: Literal[0, 3] = 0,
        source_prefix: str = "",
        encoding: str = "utf-8",
        max_instances: int | None = None,
    ) -> None:
        super().__init__(source_token_indexers, encoding, max_instances=max_instances)
        check_positive(source_max_tokens=source_max_tokens, target_max_tokens=target_max_tokens)
        if len(delimiter) != 1:
            raise ConfigurationError(f"delimiter must be one character, not {delimiter!r}.")
        source_tokenizer = source_tokenizer or Tokenizer.default()
        self._source = _Side(
            source_tokenizer,
            self._token_indexers,
            source_max_tokens,
            [start_symbol] * source_add_start_token,
            [end_symbol] * source_add_end_token,
        )
        self._target = _Side(
            target_tokenizer or source_tokenizer,
            target_token_indexers or self._token_indexers,
            target_max_tokens,
            [start_symbol] * target_add_start_token,
            [end_symbol] * target_add_end_token,
        )
        self._delimiter = delimiter
        self._has_quotes = quoting != csv.QUOTE_NONE
        self._source_prefix = source_prefix

    @override
    def _records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        return table_rows(
            lambda: numbered_lines(file_path, self.encoding),
            self._delimiter,
            2,
            self._has_quotes,
            keep_blank=not labelled,
        )

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        cells = [check_decoded(cell).strip() for cell in record]
        if any(cells[2:]) or (labelled and len(cells) < 2):
            raise DataError(
                f"a row is a source and a target with {self._delimiter!r} between them, and has {len(cells)} cells."
            )
        if labelled and not all(cells[:2]):
            raise DataError(
                f"the {'target' if cells[0] else 'source'} is empty. The file must have no title or header."
            )
        return self.text_to_instance(*cells[: 1 + labelled])

    def text_to_instance(self, source: str, target: str | None = None) -> Instance:
        fields: dict[str, Field[Any]] = {"source_tokens": self._source.field(self._source_prefix + source)}
        if target is not None:
            fields["target_tokens"] = self._target.field(target)
            # Scored against these, as the ids would lose what the vocabulary lacks or a limit cuts off.
            fields["metadata"] = MetadataField({"target": target, "target_words": self._target.words(target)})
        return Instance(fields)


class _Side:
    def __init__(
        self,
        tokenizer: Tokenizer,
        indexers: dict[str, TokenIndexer],
        limit: int | None,
        start: list[str],
        end: list[str],
    ) -> None:
        self._tokenizer, self._indexers, self._limit, self._start, self._end = tokenizer, indexers, limit, start, end
        self._is_pretrained = isinstance(tokenizer, PretrainedTransformerTokenizer)
        if self._is_pretrained and limit is not None:
            raise ConfigurationError("A pretrained tokenizer cuts its own texts. Set its max_length instead.")

    def field(self, text: str) -> TextField:
        tokens: Sequence[Any] = self._tokenizer.tokenize_for_field(text)
        if self._is_pretrained:
            return TextField(tokens, self._indexers)
        kind: Any = Token if tokens and isinstance(tokens[0], Token) else str
        return TextField([*map(kind, self._start), *tokens[: self._limit], *map(kind, self._end)], self._indexers)

    def words(self, text: str) -> list[str] | None:
        if self._is_pretrained:
            return None
        lowers = any(getattr(indexer, "lowercase_tokens", False) for indexer in self._indexers.values())
        return [str(token).lower() if lowers else str(token) for token in self._tokenizer.tokenize_for_field(text)]
