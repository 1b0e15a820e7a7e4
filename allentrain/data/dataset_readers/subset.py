"""A seeded share of another reader's instances."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, compress
from typing import Any, Literal

from typing_extensions import override

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data.dataset_readers.dataset_reader import DatasetReader, Deferred
from allentrain.data.dataset_readers.records import without_blanks
from allentrain.data.dataset_readers.sides import Dealer, draws
from allentrain.data.instance import Instance
from allentrain.data.task import Task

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

    `decider` is the reader whose instances are drawn from, if that is not `reader`. Two readers that differ, as by
    a cap or in reading subtrees, then still agree on the sides.
    """

    def __init__(self, *args: Any, decider: DatasetReader | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._decider = decider
        self._choices: dict[str, bytes] = {}

    @override
    def select(self, instances: Iterable[Instance], file_path: Any) -> Iterator[Instance]:
        return (instance for instance, is_ours in self._judged(instances, self._decider, file_path) if is_ours)

    @override
    def _select_unlabelled(self, file_path: Any) -> Iterator[Instance | DataError]:
        # Without labels, a reader may give records that it otherwise leaves out, so the labelled reading decides.
        instances = map(_unless_bad, without_blanks(self.reader.read_for_prediction(file_path)))
        judged = self._judged(instances, self._decider or self.reader, file_path)
        return (instance for instance, is_ours in judged if is_ours)

    @override
    def _wanted(self, file_path: Any) -> Iterable[int]:
        """Found in one pass, so that no later pass over a stream need parse the other side's records."""
        if (name := repr(file_path)) not in self._choices:
            judged = self._judged(self.reader.read(file_path), self._decider, file_path)
            self._choices[name] = bytes(is_ours for _, is_ours in judged)
        return self._choices[name]

    def _judged(
        self, instances: Iterable[Instance], decider: DatasetReader | None, file_path: Any
    ) -> Iterator[tuple[Instance, bool]]:
        dealer = Dealer(self._share, self._seed, Task.of(self.reader))
        dealt = dealer.deal(instances) if decider is None else dealer.follow(decider.read(file_path), instances)
        return ((instance, drawn != self._rest) for instance, drawn in dealt)


def _unless_bad(item: Instance | DataError) -> Instance:
    if isinstance(item, DataError):
        raise item
    return item
