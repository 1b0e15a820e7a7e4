"""The reader of pairs of a source and a target."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Literal, override

from allentrain.common.checks import ConfigurationError, DataError, check_positive
from allentrain.common.util import END_SYMBOL, START_SYMBOL
from allentrain.data.dataset_readers.bad_records import NotSkippable
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.record_reader import RolesReader
from allentrain.data.fields import Field, MetadataField, TextField
from allentrain.data.formats.source import Column, fold
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import PretrainedTransformerTokenizer, Token, Tokenizer

SOURCE_NAMES = ("source", "src", "input", "source text", "input text", "text", "prompt", "question", "article")
TARGET_NAMES = (
    "target", "tgt", "output", "target text", "output text", "translation", "response", "answer", "summary",
)  # fmt: skip
# Two of these at the top of a file are likely to be its header, but may be a word and its translation.
_OTHER_NAMES = {
    *SOURCE_NAMES, *TARGET_NAMES, "word", "lemma", "form", "phones", "phonemes", "pronunciation", "ipa", "sentence",
    "document", "title", "original", "corrected", "simplified", "paraphrase", "instruction", "completion", "arabic",
    "chinese", "dutch", "english", "french", "german", "hindi", "italian", "japanese", "korean", "portuguese",
    "russian", "spanish", "ar", "de", "en", "es", "fr", "hi", "it", "ja", "ko", "nl", "pt", "ru", "zh",
}  # fmt: skip


@DatasetReader.register("seq2seq")
class Seq2SeqDatasetReader(RolesReader):
    """Reads a source and a target from each record, as `source_tokens` and `target_tokens`.

    A pretrained tokenizer adds its own special tokens, so its side gets no start and end symbols.

    Args:
        source_tokenizer: Splits each source into tokens. Without one, it is split into words and punctuation.
        target_tokenizer: Splits each target into tokens. Without one, the source's does.
        source_token_indexers: Turn the source's tokens into ids. Without them, each token has one id, in the namespace
            `tokens`.
        target_token_indexers: Turn the target's tokens into ids. Without them, the source's do.
        source_add_start_token: Puts `start_symbol` before each source.
        source_add_end_token: Puts `end_symbol` after each source.
        target_add_start_token: Puts `start_symbol` before each target, as `simple_seq2seq` needs.
        target_add_end_token: Puts `end_symbol` after each target, as `simple_seq2seq` needs.
        start_symbol: The token that marks a text's start. `simple_seq2seq` knows only the default.
        end_symbol: The token that marks a text's end. `simple_seq2seq` knows only the default.
        delimiter: The character between the source and the target, in a file with no header.
        source_max_tokens: Keeps only this many tokens from the start of a source, with those of `source_prefix`.
        target_max_tokens: Trains on only this many tokens from the start of a target. The metrics still compare with
            all of it.
        quoting: With 0, a cell may be in double quotes. With 3, those are ordinary characters. It applies to a file
            with no header.
        source_prefix: A text that goes before each source, such as the instruction that T5 expects.
        source_column: The name, or the number from 0, of the column that holds the source. With null, a table has two
            columns, the source and the target, and other formats have them under usual names such as those.
        target_column: The column that holds the target.
        header: Whether a table's first row names its columns. With null and no columns chosen, it does only if it has
            usual names, such as `source` and `target`.
        sheet: The name, or the number from 0, of a workbook's sheet. It is needed only if several hold data.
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
        source_column: str | int | None = None,
        target_column: str | int | None = None,
        header: bool | None = None,
        sheet: str | int | None = None,
        skip_bad_records: bool = False,
    ) -> None:
        super().__init__(
            source_token_indexers,
            header=header,
            sheet=sheet,
            encoding=encoding,
            skip_bad_records=skip_bad_records,
            max_instances=max_instances,
        )
        check_positive(source_max_tokens=source_max_tokens, target_max_tokens=target_max_tokens)
        if len(delimiter) != 1:
            raise ConfigurationError(f"delimiter must be one character, not {delimiter!r}.")
        if (source_column is None) != (target_column is None):
            raise ConfigurationError(
                "Give both source_column and target_column or, for a file with no header, neither."
            )
        source_tokenizer = source_tokenizer or Tokenizer.default()
        self._source_side = _Side(
            source_tokenizer,
            self._token_indexers,
            source_max_tokens,
            start=[start_symbol] if source_add_start_token else [],
            end=[end_symbol] if source_add_end_token else [],
        )
        self._target_side = _Side(
            target_tokenizer or source_tokenizer,
            target_token_indexers or self._token_indexers,
            target_max_tokens,
            start=[start_symbol] if target_add_start_token else [],
            end=[end_symbol] if target_add_end_token else [],
        )
        self._source_prefix = source_prefix
        self._layout = self._layout._replace(has_quotes=quoting != csv.QUOTE_NONE)
        if source_column is None or target_column is None:
            source_column, target_column = 0, 1
            if not header:
                self._layout = self._layout._replace(header=False, delimiter=delimiter, width=2)
        self._may_have_header = header is None and self._layout.header is False
        is_example_first = header is False
        self._roles = [
            Column("source", source_column, () if is_example_first else SOURCE_NAMES, is_text=True),
            Column("target", target_column, () if is_example_first else TARGET_NAMES, is_text=True, is_gold=True),
        ]
        self.text_key = self._roles[0].name

    @override
    def _columns(self) -> Sequence[Column]:
        return self._roles

    @override
    def _records(self, file_path: Any, labelled: bool) -> Iterable[tuple[int, Any]]:
        source = self._source(file_path)
        records = source.records(self._roles, for_prediction=not labelled)
        if labelled and self._may_have_header and source.format in ("table", "workbook"):
            return _refusing_a_header(records)
        return records

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        source = record["source"].strip()
        if labelled:
            target = record["target"].strip()
            if not (source and target):
                raise DataError(f"the {'target' if source else 'source'} is empty.")
            instance = self.text_to_instance(source, target)
        else:
            instance = self.text_to_instance(source)
        instance.origin = source
        return instance

    def text_to_instance(self, source: str, target: str | None = None) -> Instance:
        fields: dict[str, Field[Any]] = {"source_tokens": self._source_side.field(self._source_prefix + source)}
        if target is not None:
            fields["target_tokens"] = self._target_side.field(target)
            # Scored against these, as the ids would lose what the vocabulary lacks or a limit cuts off.
            fields["metadata"] = MetadataField({"target": target, "target_words": self._target_side.words(target)})
        return Instance(fields)


def _refusing_a_header(records: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    for line, record in islice(records, 1):
        names = set(map(fold, record.values())) if isinstance(record, dict) else set()
        if line == 1 and len(names & _OTHER_NAMES) == 2:
            record = NotSkippable("this could be a header or an example. Set the reader's `header` to true or false.")
        yield line, record
    yield from records


class _Side:
    """How the source, or the target, becomes a field."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        indexers: dict[str, TokenIndexer],
        limit: int | None,
        start: list[str],
        end: list[str],
    ) -> None:
        self._tokenizer = tokenizer
        self._indexers = indexers
        self._limit = limit
        self._start = start
        self._end = end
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
