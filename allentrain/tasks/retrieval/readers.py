"""Readers of queries, each with a candidate that is right for it."""

from collections.abc import Sequence
from typing import Any, override

from allentrain.common.checks import DataError, check_positive
from allentrain.data.dataset_readers.dataset_reader import DatasetReader
from allentrain.data.dataset_readers.record_reader import RolesReader
from allentrain.data.fields import Field, TextField
from allentrain.data.formats.source import Column
from allentrain.data.formats.vectors import vector_field
from allentrain.data.instance import Instance
from allentrain.data.token_indexers import TokenIndexer
from allentrain.data.tokenizers import Tokenizer


class PairsReader(RolesReader):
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

    def _choose_columns(self, query: str | int, candidate: str | int) -> None:
        self._roles = [Column("query", query, is_text=True), Column("candidate", candidate)]
        self.text_key, self.candidate_key = (column.name for column in self._roles)

    @override
    def _columns(self) -> Sequence[Column]:
        return self._roles

    @override
    def _parse(self, record: Any, labelled: bool) -> Instance:
        if record["candidate"] is None:
            raise DataError(f"there is no {self.candidate_key!r}.")
        return self.text_to_instance(record["query"], record["candidate"])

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
    """Reads a query and a candidate that is right for it by their keys in JSON, or from any other format.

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
        self._choose_columns(query_key, candidate_key)
        self._candidate_dim = candidate_dim


@DatasetReader.register("retrieval_csv")
class RetrievalCsvReader(PairsReader):
    """Reads a query and a candidate that is right for it from the columns of a table, or from any other format.

    Args:
        query_column: The name, or the number from 0, of the column that holds the query.
        candidate_column: The column that holds the right candidate.
    """

    def __init__(
        self, query_column: str | int = "query", candidate_column: str | int = "candidate", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._choose_columns(query_column, candidate_column)
