"""Instances that have been read once and stored by column."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from operator import call
from typing import Any, NamedTuple

import numpy as np

from allentrain.common.checks import ConfigurationError, DataError, suggest
from allentrain.common.limits import MAX_SEQUENCE_LENGTH
from allentrain.data.batch import TensorDict, check_same_fields
from allentrain.data.columns import Column, LabelColumn, RowError, TextColumn
from allentrain.data.fields import Field, LabelField, SequenceLabelField, TextField
from allentrain.data.instance import Instance
from allentrain.data.ragged import Ints, Rows
from allentrain.data.tokenizers.tokenizer import PendingTokens
from allentrain.data.vocabulary import TokenCounts, Vocabulary


class Contents(NamedTuple):
    columns: dict[str, Column]
    lines: Ints
    """The line on which each row's record starts, or 0 if the reader does not know."""


class _Misfit(Exception):
    """A field turns out to need a general column."""

    def __init__(self, field_name: str) -> None:
        self.field_name = field_name


class Dataset(Sequence[Instance]):
    """Holds what `read` yields, without the `Instance` objects. `read` runs again only if someone asks for those.

    `cache` is given the function that makes the contents, and may give back contents that it has kept.
    """

    def __init__(
        self, read: Callable[[], Iterable[Instance]], file: Any = None, cache: Callable[[Callable[[], Any]], Any] = call
    ) -> None:
        self._read = read
        self._file = file
        self._vocab: Vocabulary | None = None
        self._columns, self._lines = cache(self._contents)
        self._instances: list[Instance] | None = None

    def _contents(self) -> Contents:
        general: set[str] = set()
        while True:
            try:
                return _into_columns(self._read(), general)
            except _Misfit as misfit:
                general.add(misfit.field_name)
            except DataError as error:
                raise error.at(self._file) from None

    def count_vocab_items(self, counter: TokenCounts) -> None:
        for column in self._columns.values():
            column.count_vocab_items(counter)

    def index_with(self, vocab: Vocabulary) -> None:
        try:
            with vocab.indexing(self._file):
                for column in self._columns.values():
                    column.index(vocab)
        except RowError as failure:
            if not self._lines[failure.row] and len(self) > 1:
                failure.error.cause = f"in instance {failure.row + 1}, {failure.error.cause}"
            raise failure.error.at(self._file, int(self._lines[failure.row])) from None
        for lengths in self._lengths.values():
            if lengths.max() > MAX_SEQUENCE_LENGTH:
                cause = f"a sequence may have at most {MAX_SEQUENCE_LENGTH:,} tokens, not {lengths.max():,}."
                raise DataError(cause, self._file, int(self._lines[lengths.argmax()]))
        self._vocab = vocab
        self._instances = None

    def gather(self, rows: Rows) -> TensorDict:
        """The batch of these rows."""
        if self._vocab is None:
            raise ConfigurationError("Call index_with(vocab) on the data loader before taking batches from it.")
        rows = np.asarray(rows)
        return {name: column.gather(rows) for name, column in self._columns.items()}

    def model_inputs(self) -> dict[str, Any]:
        return {name: column.model_inputs() for name, column in self._columns.items()}

    @cached_property
    def _lengths(self) -> dict[str, Ints]:
        return {name: column.lengths() for name, column in self._columns.items()}

    def lengths(self, names: Sequence[str] | None = None) -> list[Ints]:
        """Each row's length in the named fields; by default, in the field that is longest in all."""
        if not names:
            return [max(self._lengths.values(), key=np.sum, default=np.zeros(len(self), np.int64))]
        for name in names:
            if name not in self._lengths:
                raise ConfigurationError(f"sorting_keys names {name!r}.\n{suggest(name, self._lengths, 'fields')}")
        return [self._lengths[name] for name in names]

    def __iter__(self) -> Iterator[Instance]:
        for instance in self._instances or self._read():
            if self._vocab is not None:
                instance.index_fields(self._vocab)
            yield instance

    def __getitem__(self, index: Any) -> Any:
        if self._instances is None:
            self._instances = list(self)
        return self._instances[index]

    def __len__(self) -> int:
        return len(self._lines)


def _into_columns(instances: Iterable[Instance], general: set[str]) -> Contents:
    """The first instance decides the kind of each column, but for those that are named in `general`."""
    columns: dict[str, Column] = {}
    lines = array("q")
    for instance in instances:
        if not lines:
            columns = {name: Column() if name in general else _column_for(instance[name]) for name in instance}
        check_same_fields(instance, columns.keys())
        for name, field in instance.fields.items():
            if not columns[name].append(field):
                raise _Misfit(name)
        lines.append(instance.line or 0)
    return Contents(columns, np.asarray(lines))


def _column_for(first: Field[Any]) -> Column:
    # Exact classes only: a subclass may make its tensors differently.
    if type(first) is LabelField or type(first) is SequenceLabelField:
        return LabelColumn(first)
    if type(first) is TextField:
        return _column_for_text(first)
    return Column()


def _column_for_text(first: TextField) -> Column:
    indexers = first.token_indexers.values()
    if isinstance(first._tokens, PendingTokens):
        kinds = {indexer.column_for_pending_tokens for indexer in indexers}
        if len(kinds) == 1 and (kind := kinds.pop()):
            return kind(first)
    if all(indexer.is_word_by_word for indexer in indexers):
        return TextColumn(first)
    return Column()


def as_dataset(instances: Sequence[Instance]) -> Dataset:
    return instances if isinstance(instances, Dataset) else Dataset(lambda: instances)
