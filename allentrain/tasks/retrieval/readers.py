"""Readers of queries, each with a candidate that is right for it."""

from collections.abc import Iterable
from typing import Any, override

from allentrain.common.checks import DataError, check_positive, suggest
from allentrain.common.file_utils import check_decoded
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.record_reader import RecordReader
from allentrain.data.fields import Field, TextField
from allentrain.data.formats.json_lines import parse_json_object, text_value
from allentrain.data.formats.table import read_columns
from allentrain.data.formats.vectors import vector_field
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import Tokenizer


class PairsReader(RecordReader):
    """Makes instances with the fields `query` and `candidate`. A query with two right candidates takes two records.

    Args:
        tokenizer: Splits each query and candidate into tokens. Without one, they are split into words and punctuation.
        max_sequence_length: Keeps only this many tokens from the start of a query or a candidate.
    """

    for_task = "retrieval"
    text_key = "query"
    candidate_key = "candidate"
    _candidate_dim: int | None = None

    def __init__(
        self,
        token_indexers: dict[str, TokenIndexer] | None = None,
        tokenizer: Tokenizer | None = None,
        max_sequence_length: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(token_indexers, **kwargs)
        check_positive(max_sequence_length=max_sequence_length)
        self._tokenizer = tokenizer or Tokenizer.default()
        self._max_sequence_length = max_sequence_length

    def text_to_instance(self, query: str | None = None, candidate: str | list[float] | None = None) -> Instance:
        """Either may be left out, to encode the other alone."""
        fields: dict[str, Field[Any]] = {}
        if query is not None:
            fields["query"] = self._text_field(query, "the query")
        if candidate is not None and self._candidate_dim is not None:
            fields["candidate"] = vector_field(candidate, self._candidate_dim, "the candidate")
        elif candidate is not None:
            fields["candidate"] = self._text_field(candidate, "the candidate")
        instance = Instance(fields)
        instance.origin = query
        return instance

    def _text_field(self, text: Any, name: str) -> TextField:
        if not isinstance(text, str):
            hint = " For feature vectors, set the reader's candidate_dim." if isinstance(text, list) else ""
            raise DataError(f"{name} must be a string.{hint}")
        if not text.strip():
            raise DataError(f"{name} is empty.")
        tokens = self._tokenizer.tokenize_for_field(text)
        limit = self._max_sequence_length
        # A slice would tokenize the text now, and not later with the rest of its batch.
        return TextField(tokens if limit is None else tokens[:limit], self._token_indexers)


@DatasetReader.register("retrieval_json")
class RetrievalJsonReader(PairsReader):
    """Reads a query and a candidate that is right for it from each JSON line.

    Args:
        query_key: The key of each object that holds the query.
        candidate_key: The key that holds the right candidate.
        candidate_dim: Makes a candidate a list of this many numbers, in place of a text.
    """

    def __init__(
        self,
        query_key: str = "query",
        candidate_key: str = "candidate",
        candidate_dim: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_positive(candidate_dim=candidate_dim)
        self.text_key = query_key
        self.candidate_key = candidate_key
        self._candidate_dim = candidate_dim

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        values = parse_json_object(record)
        if values.get(self.candidate_key) is None:
            hint = "" if self.candidate_key in values else suggest(self.candidate_key, values, "keys", most=10)
            raise DataError(f"there is no {self.candidate_key!r}. {hint}".strip())
        return self.text_to_instance(text_value(values, [self.text_key]), values[self.candidate_key])


@DatasetReader.register("retrieval_csv")
class RetrievalCsvReader(PairsReader):
    """Reads a query and a candidate that is right for it from each row of CSV or TSV, by the names in its header.

    Args:
        query_column: The name of the column that holds the query.
        candidate_column: The name of the column that holds the right candidate.
    """

    def __init__(self, query_column: str = "query", candidate_column: str = "candidate", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.text_key = query_column
        self.candidate_key = candidate_column

    @override
    def _records(self, file_path: str, labelled: bool) -> Iterable[tuple[int, Any]]:
        return read_columns(file_path, [self.text_key, self.candidate_key], self.encoding, for_prediction=not labelled)

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        return self.text_to_instance(*map(check_decoded, record))
