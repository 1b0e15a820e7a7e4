"""Deals a file's inputs to the two sides of a split, so that no input is on both."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from itertools import count
from random import Random

import numpy as np

from allentrain.common.checks import ConfigurationError
from allentrain.data.instance import Instance
from allentrain.data.task import Task

REMEMBERED_INPUTS = 200_000


def draws(share: float, seed: int) -> Iterator[bool]:
    """One is drawn from each stretch of 1/share.

    That needs no count beforehand, and takes the same share of every label from a file that is sorted by label.
    """
    random = Random(seed)
    for stretch in count():
        length = math.floor((stretch + 1) / share) - math.floor(stretch / share)
        # random() alone is promised to stay the same in every version of Python.
        drawn = int(random.random() * length)
        yield from (position == drawn for position in range(length))


def keyed(instances: Iterable[Instance], seed: int, task: Task) -> Iterator[tuple[Instance, int]]:
    """Each with a checksum of its origin. Those that follow one another from one line share the first's."""
    last_place, key = None, 0
    for instance in instances:
        place = (instance.file, instance.line)
        if instance.origin is not None or not instance.line or place != last_place:
            text = f"{seed} {task.origin_of(instance)}".encode(errors="surrogatepass")
            last_place, key = place, int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())
        yield instance, key


def is_too_repetitive(instances: Iterable[Instance], share: float, task: Task) -> bool:
    """Whether there are instances enough to draw from, but too few inputs among them."""
    needed, seen, keys = max(2, math.floor(1 / share)), 0, set()
    for _, key in keyed(instances, 0, task):
        seen += 1
        keys.add(key)
        if len(keys) == needed:
            return False
    return seen >= needed


class Dealer:
    """Gives each new input the next draw. Past a limit, its checksum decides instead, so that memory stays flat."""

    def __init__(self, share: float, seed: int, task: Task) -> None:
        self._task = task
        self._share = share
        self._seed = seed
        self._draws = draws(share, seed)
        self._sides: dict[int, bool] = {}

    def deal(self, instances: Iterable[Instance]) -> Iterator[tuple[Instance, bool]]:
        """Each instance, and whether it is drawn."""
        return ((instance, self._is_drawn(key)) for instance, key in keyed(instances, self._seed, self._task))

    def follow(self, dealt: Iterable[Instance], instances: Iterable[Instance]) -> Iterator[tuple[Instance, bool]]:
        """Puts one reader's `instances` on the sides that another's get, from the same file."""
        keys = np.fromiter((key for _, key in keyed(dealt, self._seed, self._task)), np.uint64)
        for key in map(int, keys):
            self._is_drawn(key)
        known, counterparts = np.sort(keys), map(int, keys)
        is_in_step, has_gone_by_place = True, False
        for instance, key in keyed(instances, self._seed, self._task):
            counterpart = next(counterparts, None)
            if instance.origin is not None or _holds(known, key):
                is_in_step = is_in_step and key == counterpart
                yield instance, self._is_drawn(key)
            elif is_in_step and counterpart is not None:
                # The readers cut this input into other tokens, so only its place can tell which it is.
                has_gone_by_place = True
                yield instance, self._is_drawn(counterpart)
            else:
                raise _readers_disagree()
        if has_gone_by_place and next(counterparts, None) is not None:
            raise _readers_disagree()

    def _is_drawn(self, key: int) -> bool:
        if key not in self._sides and len(self._sides) < REMEMBERED_INPUTS:
            self._sides[key] = next(self._draws)
        return self._sides.get(key, key < self._share * 2**64)


def _holds(sorted_keys: np.ndarray, key: int) -> bool:
    place = int(sorted_keys.searchsorted(np.uint64(key)))
    return place < len(sorted_keys) and int(sorted_keys[place]) == key


def _readers_disagree() -> ConfigurationError:
    return ConfigurationError(
        "validation_split cannot tell what to hold out, as the readers make different instances of the file.\n"
        "Have them set each instance's `origin` to its record's text, or give a validation_data_path."
    )
