"""The readers of the two sides of a training file."""

from typing import Any

from allentrain.data import DatasetReader
from allentrain.data.dataset_readers.sides import Dealer
from allentrain.data.dataset_readers.subset import InputShareReader, ShareReader, SplitBy, WithoutHeldOut
from allentrain.data.task import Task
from allentrain.nn.randomness import seeded


class ValidationSplit:
    """The training reader decides the sides, whichever reader then reads one."""

    def __init__(self, share: float, seed: int, by: SplitBy, training_reader: DatasetReader) -> None:
        self._by = by
        self._training_reader = training_reader.uncapped()
        self._dealer = Dealer(share, seed, Task.of(training_reader))

    def side(self, reader: DatasetReader, is_training_reader: bool, **options: Any) -> ShareReader:
        """The held-out side, unless `options`, which are those of `ShareReader`, ask for the `rest`."""
        if self._by == "position":
            return ShareReader(reader, self._dealer.share, self._dealer.seed, **options)
        leads_itself = is_training_reader and not reader.is_capped()
        return InputShareReader(reader, self._dealer, None if leads_itself else self._training_reader, **options)

    def without_held_out(self, reader: DatasetReader, training_path: Any) -> DatasetReader:
        """For other data that is trained on, and may hold copies of the training file's inputs."""
        if self._by == "position":
            return reader
        return WithoutHeldOut(reader, self._dealer, self._training_reader, training_path)

    def is_possible(self, data_path: Any) -> bool:
        if self._by == "position":
            return True
        with seeded(0):
            parts = self._training_reader.separate_parts(data_path)
            return all(self._dealer.can_split(self._training_reader.read(part)) for part in parts)
