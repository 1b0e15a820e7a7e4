"""A seeded share of another reader's instances."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, compress
from typing import Any, Literal, override

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data.data_loaders.reader_pickling import parts_of
from allentrain.data.dataset_readers.dataset_reader import DatasetReader, Deferred
from allentrain.data.dataset_readers.sides import Dealer, Dealt, draws
from allentrain.data.formats.records import without_blanks
from allentrain.data.instance import Instance

SplitBy = Literal["input", "position"]


class ShareReader(DatasetReader):
    """Reads a random `share` of the instances or, with `rest`, all the others. `check_file` may refuse a data path."""

    def __init__(
        self,
        reader: DatasetReader,
        share: float,
        seed: int,
        rest: bool = False,
        check_file: Callable[[Any], None] | None = None,
    ) -> None:
        super().__init__()
        if not 0 < share < 1:
            raise ConfigurationError(f"A share of the data must be between 0 and 1, not {share}.")
        self.reader = reader
        self.for_task = reader.for_task
        self._share = share
        self._seed = seed
        self._rest = rest
        self._check_file = check_file

    @override
    def _read(self, file_path: Any) -> Iterable[Instance]:
        return chain.from_iterable(self.select(self.reader.read(part), part) for part in self.separate_parts(file_path))

    @override
    def read_for_prediction(self, file_path: Any) -> Iterator[Instance | DataError]:
        return chain.from_iterable(map(self._select_unlabelled, self.separate_parts(file_path)))

    @override
    def deferred(self, file_path: Any) -> Iterator[Deferred]:
        parts = self.separate_parts(file_path)
        return chain.from_iterable(compress(self.reader.deferred(part), self._wanted(part)) for part in parts)

    @override
    def separate_parts(self, file_path: Any) -> list[Any]:
        if self._check_file is not None:
            self._check_file(file_path)
        return self.reader.separate_parts(file_path)

    def select(self, instances: Iterable[Instance], file_path: Any) -> Iterator[Instance]:
        """This reader's instances, of all those that the other gives."""
        return compress(instances, self._wanted(file_path))

    def _select_unlabelled(self, file_path: Any) -> Iterator[Instance | DataError]:
        return compress(without_blanks(self.reader.read_for_prediction(file_path)), self._wanted(file_path))

    def _wanted(self, file_path: Any) -> Iterable[int]:
        return (drawn != self._rest for drawn in draws(self._share, self._seed))


class InputShareReader(ShareReader):
    """Draws inputs, not instances: all that have one origin fall on the side of the first.

    `leader` is the reader whose instances are drawn from, if that is not `reader`. Two readers that differ, as by
    a cap or in reading subtrees, then still agree on the sides.
    """

    def __init__(self, reader: DatasetReader, dealer: Dealer, leader: DatasetReader | None, **kwargs: Any) -> None:
        super().__init__(reader, dealer.share, dealer.seed, **kwargs)
        self._dealer = dealer
        self._leader = leader
        self._choices: dict[str, bytes] = {}

    @override
    def deferred(self, file_path: Any) -> Iterator[Deferred]:
        # A user's reader may give its records in another order each time, so their places tell nothing.
        if any(_is_users_reader(part) for part in parts_of(self.reader)):
            return DatasetReader.deferred(self, file_path)
        return super().deferred(file_path)

    @override
    def select(self, instances: Iterable[Instance], file_path: Any) -> Iterator[Instance]:
        return self._ours(self._dealt(instances, self._leader, file_path))

    @override
    def _select_unlabelled(self, file_path: Any) -> Iterator[Instance | DataError]:
        # Without labels, a reader may give records that it otherwise leaves out, so the labelled reading leads.
        instances = self.reader.read_unlabelled(file_path)
        return self._ours(self._dealt(instances, self._leader or self.reader, file_path))

    @override
    def _wanted(self, file_path: Any) -> Iterable[int]:
        """Found in one pass, so that no later pass over a stream need parse the other side's records."""
        name = repr(file_path)
        if name not in self._choices:
            dealt = self._dealt(self.reader.read(file_path), self._leader, file_path)
            self._choices[name] = bytes(is_drawn != self._rest for _, is_drawn in dealt)
        return self._choices[name]

    def _dealt(self, instances: Iterable[Instance], leader: DatasetReader | None, file_path: Any) -> Dealt:
        if leader is None:
            return self._dealer.deal(instances, file_path)
        return self._dealer.follow(leader.read(file_path), instances, file_path)

    def _ours(self, dealt: Dealt) -> Iterator[Instance]:
        return (instance for instance, is_drawn in dealt if is_drawn != self._rest)


class WithoutHeldOut(DatasetReader):
    """Leaves out of another file the inputs that `dealer` draws from the training file."""

    def __init__(self, reader: DatasetReader, dealer: Dealer, training_reader: DatasetReader, path: Any) -> None:
        super().__init__()
        self.reader = reader
        self.for_task = reader.for_task
        self._dealer = dealer
        self._training_reader = training_reader
        self._training_path = path

    @override
    def _read(self, file_path: Any) -> Iterable[Instance]:
        for part in self._training_reader.separate_parts(self._training_path):
            deque(self._dealer.deal(self._training_reader.read(part), part), maxlen=0)
        return (instance for instance, is_drawn in self._dealer.look_up(self.reader.read(file_path)) if not is_drawn)


def _is_users_reader(part: object) -> bool:
    return isinstance(part, DatasetReader) and not type(part).__module__.startswith("allentrain.")
