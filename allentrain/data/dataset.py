"""Instances that have been read once and stored by column."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from operator import call
from typing import Any

import numpy as np

from allentrain.common.checks import ConfigurationError, DataError, suggest
from allentrain.common.limits import MAX_SEQUENCE_LENGTH
from allentrain.data.batch import TensorDict, check_same_fields
from allentrain.data.columns import Column, LabelColumn, RowError, TextColumn
from allentrain.data.fields import Field, LabelField, SequenceLabelField, TextField
from allentrain.data.instance import Instance
from allentrain.data.piece_column import PieceColumn
from allentrain.data.ragged import Ints
from allentrain.data.vocabulary import TokenCounts, Vocabulary


class Dataset(Sequence[Instance]):
    """Holds what `read` yields, without the `Instance` objects. `read` runs again only if someone asks for those.

    `cache` is given the function that makes the contents, and may give back contents that it has kept.
    """

    _columns: dict[str, Column]
    _lines: Any

    def __init__(
        self, read: Callable[[], Iterable[Instance]], file: Any = None, cache: Callable[[Callable[[], Any]], Any] = call
    ) -> None:
        self._read = read
        self._file = file
        self._vocab: Vocabulary | None = None
        self._columns, self._lines = cache(self._contents)
        self._lengths: dict[str, Ints] = {}

    def _contents(self) -> tuple[dict[str, Column], Any]:
        general: set[str] = set()
        try:
            while (misfit := self._load(general)) is not None:
                general.add(misfit)
        except DataError as error:
            raise error.at(self._file) from None
        return self._columns, np.asarray(self._lines)

    def _load(self, general: set[str]) -> str | None:
        """Reads everything, or stops with the name of a field that turns out to need a general column."""
        self._columns, self._lines = {}, array("q")
        for instance in self._read():
            if not self._lines:
                self._columns = {
                    name: Column() if name in general else _column_for(instance[name]) for name in instance
                }
            check_same_fields(instance, self._columns.keys())
            for name, field in instance.fields.items():
                if not self._columns[name].append(field):
                    return name
            self._lines.append(instance.line or 0)
        return None

    def count_vocab_items(self, counter: TokenCounts) -> None:
        for column in self._columns.values():
            column.count_vocab_items(counter)

    def index_with(self, vocab: Vocabulary) -> None:
        try:
            for column in self._columns.values():
                column.index(vocab)
        except RowError as failure:
            if not self._lines[failure.row] and len(self) > 1:
                failure.error.cause = f"in instance {failure.row + 1}, {failure.error.cause}"
            raise failure.error.at(self._file, int(self._lines[failure.row])) from None
        for lengths in self._all_lengths().values():
            if lengths.max() > MAX_SEQUENCE_LENGTH:
                cause = f"a sequence may have at most {MAX_SEQUENCE_LENGTH:,} tokens, not {lengths.max():,}."
                raise DataError(cause, self._file, int(self._lines[lengths.argmax()]))
        self._vocab = vocab
        vars(self).pop("_instances", None)

    def gather(self, rows: Sequence[int] | Ints) -> TensorDict:
        """The batch of these rows."""
        if self._vocab is None:
            raise ConfigurationError("Call index_with(vocab) on the data loader before taking batches from it.")
        rows = np.asarray(rows)
        return {name: column.gather(rows) for name, column in self._columns.items()}

    def model_inputs(self) -> dict[str, Any]:
        return {name: column.model_inputs() for name, column in self._columns.items()}

    def _all_lengths(self) -> dict[str, Ints]:
        self._lengths = self._lengths or {name: column.lengths() for name, column in self._columns.items()}
        return self._lengths

    def lengths(self, names: Sequence[str] | None = None) -> list[Ints]:
        """Each row's length in the named fields; by default, in the field that is longest in all."""
        for name in names or ():
            if name not in self._all_lengths():
                raise ConfigurationError(f"sorting_keys names {name!r}.\n{suggest(name, self._lengths, 'fields')}")
        if names:
            return [self._lengths[name] for name in names]
        return [max(self._all_lengths().values(), key=np.sum, default=np.zeros(len(self), np.int64))]

    @cached_property
    def _instances(self) -> list[Instance]:
        return list(self)

    def __iter__(self) -> Iterator[Instance]:
        for instance in vars(self).get("_instances") or self._read():
            if self._vocab is not None:
                instance.index_fields(self._vocab)
            yield instance

    def __getitem__(self, index: Any) -> Any:
        return self._instances[index]

    def __len__(self) -> int:
        return len(self._lines)


def _column_for(first: Field[Any]) -> Column:
    # Exact classes only: a subclass may make its tensors differently.
    if type(first) is LabelField or type(first) is SequenceLabelField:
        return LabelColumn(first)
    if type(first) is not TextField:
        return Column()
    if PieceColumn.can_hold(first):
        return PieceColumn(first)
    return TextColumn(first) if all(each.is_word_by_word for each in first.token_indexers.values()) else Column()


def as_dataset(instances: Sequence[Instance]) -> Dataset:
    return instances if isinstance(instances, Dataset) else Dataset(lambda: instances)
