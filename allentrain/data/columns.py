"""One field of every instance of a dataset, kept in the form that is quickest to batch."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch

from allentrain.common.checks import DataError
from allentrain.data.fields import Field, LabelField, MetadataField, SequenceLabelField, TextField, TextFieldTensors
from allentrain.data.fields.field import batch_fields
from allentrain.data.ragged import Ints, Ragged, SymbolRows
from allentrain.data.token_indexers.word_table import WordTable
from allentrain.data.tokenizers import Token
from allentrain.data.vocabulary import TokenCounts, Vocabulary, new_counter


class RowError(Exception):
    """Carries a `DataError` to the dataset, which knows the file and line of each row."""

    def __init__(self, row: int, error: DataError) -> None:
        self.row = row
        self.error = error


class Column:
    """The general column. It keeps the fields, and so works for every kind."""

    def __init__(self) -> None:
        self._fields: list[Field[Any]] = []

    def append(self, field: Any) -> bool:
        """Adds a row, unless this kind of column cannot hold it."""
        self._fields.append(field)
        return True

    def count_vocab_items(self, counter: TokenCounts) -> None:
        for field in self._fields:
            field.count_vocab_items(counter)

    def index(self, vocab: Vocabulary) -> None:
        for row, field in enumerate(self._fields):
            try:
                field.index(vocab)
            except DataError as error:
                raise RowError(row, error) from None

    def lengths(self) -> Ints:
        return np.fromiter(map(len, self._fields), np.int64)

    def gather(self, rows: Ints) -> Any:
        return batch_fields([self._fields[row] for row in rows.tolist()])

    def model_inputs(self) -> Any:
        """All that decides the tensors of its batches."""
        fields = (field for field in self._fields if not isinstance(field, MetadataField))
        return (field.as_tensor(field.get_padding_lengths()) for field in fields)


class SymbolColumn(Column):
    """A column of flat arrays. `_numbers` are gathered, and then looked up in tables that end with a padding row."""

    def __init__(self) -> None:
        self._rows = SymbolRows()

    @cached_property
    def _numbers(self) -> Ragged:
        """No row can be added once these have been looked at."""
        return self._rows.ragged

    def lengths(self) -> Ints:
        return np.diff(self._rows.ragged.offsets)

    @contextmanager
    def _blame(self, symbol: Any) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            raise RowError(self._rows.first_row_with(symbol), error) from None


class LabelColumn(SymbolColumn):
    """One label for each row, or one for each of its tokens."""

    def __init__(self, first: LabelField | SequenceLabelField) -> None:
        super().__init__()
        self._kind: Any = type(first)
        self._namespace = first._label_namespace
        self._table: Ints = np.zeros(1, np.int64)

    def append(self, field: Any) -> bool:
        if type(field) is not self._kind or field._label_namespace != self._namespace:
            return False
        self._rows.append((field.label,) if isinstance(field, LabelField) else field.labels)
        return True

    def count_vocab_items(self, counter: TokenCounts) -> None:
        for label, count in self._rows.counts():
            if isinstance(label, str):
                counter[self._namespace][label] += count

    def index(self, vocab: Vocabulary) -> None:
        ids = []
        for label, count in self._rows.counts():
            with self._blame(label):
                ids.append(vocab.get_label_index(label, self._namespace, count) if isinstance(label, str) else label)
        self._table = np.array([*ids, 0], np.int64)

    def gather(self, rows: Ints) -> torch.Tensor:
        numbers = self._numbers.values[rows] if self._kind is LabelField else self._numbers.padded(rows, fill=-1)
        return torch.from_numpy(self._table[numbers])

    def model_inputs(self) -> Any:
        return self._numbers, self._table


class TextColumn(SymbolColumn):
    """Text whose indexers all work word by word."""

    def __init__(self, first: TextField) -> None:
        super().__init__()
        self._indexers = first.token_indexers
        self._tables: dict[str, WordTable] = {}

    def append(self, field: Any) -> bool:
        if type(field) is not TextField or field.token_indexers != self._indexers:
            return False
        words = field.words
        if None in words:
            return False
        self._rows.append(words)
        return True

    def count_vocab_items(self, counter: TokenCounts) -> None:
        # Words of one frequency are counted together; the first pass only fixes the order of first appearance.
        by_frequency: dict[int, list[Token]] = {}
        for word, frequency in self._rows.counts():
            token = Token(word)
            for indexer in self._indexers.values():
                indexer.count_vocab_items(token, counter)
            if frequency > 1:
                by_frequency.setdefault(frequency, []).append(token)
        for frequency, tokens in by_frequency.items():
            once = new_counter()
            TextField(tokens, self._indexers).count_vocab_items(once)
            for namespace, counts in once.items():
                for item, count in counts.items():
                    counter[namespace][item] += count * (frequency - 1)

    def index(self, vocab: Vocabulary) -> None:
        tokens = [Token(word) for word in self._rows.symbols]
        for name, indexer in self._indexers.items():
            try:
                self._tables[name] = indexer.word_table(tokens, vocab)
            except DataError:
                for token in tokens:  # Again, one by one, to find the row at fault.
                    with self._blame(token.text):
                        indexer.tokens_to_indices([token], vocab)
                raise

    def gather(self, rows: Ints) -> TextFieldTensors:
        return {name: table.gather(self._numbers, rows) for name, table in self._tables.items()}

    def model_inputs(self) -> Any:
        return self._numbers, {name: table.entries for name, table in self._tables.items()}
