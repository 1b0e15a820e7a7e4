"""Deals a file's inputs to the two sides of a split, so that no input is on both."""

import hashlib
import math
from array import array
from collections.abc import Iterable, Iterator
from itertools import count, islice
from random import Random
from typing import Any

import numpy as np

from allentrain.common.checks import ConfigurationError
from allentrain.data.instance import Instance
from allentrain.data.task import Task

REMEMBERED_INPUTS = 200_000

Dealt = Iterator[tuple[Instance, bool]]
"""Each instance, and whether it is drawn."""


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


class Dealer:
    """Gives each new input the next draw of its file, and remembers that for every later reading.

    So the sides stay apart even if a reader shuffles, or two tasks share a text. Past a limit, an input's checksum
    decides instead, so that memory stays flat.
    """

    __slots__ = ("_draws", "_sides", "_task", "seed", "share")

    def __init__(self, share: float, seed: int, task: Task) -> None:
        self.share = share
        self.seed = seed
        self._task = task
        self._draws: dict[str, Iterator[bool]] = {}
        self._sides: dict[int, bool] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # The data cache tells readers apart by their pickles, which must not depend on what has been read.
        return Dealer, (self.share, self.seed, self._task)

    def can_split(self, instances: Iterable[Instance]) -> bool:
        """Whether there are enough different inputs. A few that are repeated would each be a large part of the file."""
        needed = max(2, math.floor(1 / self.share))
        keys: set[int] = set()
        seen = 0
        for _, key in self._keyed(instances):
            seen += 1
            keys.add(key)
            if len(keys) == needed:
                return True
        is_one_drawn = any(islice(draws(self.share, self.seed), len(keys)))
        return seen < needed and len(keys) > 1 and is_one_drawn

    def deal(self, instances: Iterable[Instance], file: Any) -> Dealt:
        own_draws = self._draws_of(file)
        return ((instance, self._is_drawn(key, own_draws)) for instance, key in self._keyed(instances))

    def look_up(self, instances: Iterable[Instance]) -> Dealt:
        """Of another file. An input that has not been dealt is not drawn."""
        is_full = len(self._sides) >= REMEMBERED_INPUTS
        for instance, key in self._keyed(instances):
            yield instance, self._sides.get(key, is_full and self._by_checksum(key))

    def follow(self, leading: Iterable[Instance], instances: Iterable[Instance], file: Any) -> Dealt:
        """Puts one reader's `instances` on the sides that another's, the `leading` ones, get."""
        own_draws = self._draws_of(file)
        keys = array("Q")
        leader_names_origins = True
        for instance, key in self._keyed(leading):
            keys.append(key)
            self._is_drawn(key, own_draws)
            leader_names_origins = leader_names_origins and instance.origin is not None
        known = np.sort(np.asarray(keys))
        counterparts = iter(keys)
        is_in_step = True
        has_gone_by_place = False
        for instance, key in self._keyed(instances):
            counterpart = next(counterparts, None)
            # Origins compare whatever the tokens are, so an unknown one is a record that the leader leaves out.
            if (leader_names_origins and instance.origin is not None) or _holds(known, key):
                is_in_step = is_in_step and key == counterpart
                yield instance, self._is_drawn(key, own_draws)
            elif is_in_step and counterpart is not None:
                # The readers cut this input into other tokens, so only its place can tell which it is.
                has_gone_by_place = True
                yield instance, self._is_drawn(counterpart, own_draws)
            else:
                raise _readers_disagree()
        if has_gone_by_place and next(counterparts, None) is not None:
            raise _readers_disagree()

    def _keyed(self, instances: Iterable[Instance]) -> Iterator[tuple[Instance, int]]:
        """Each with a checksum of its origin. Those that follow one another from one line share the first's."""
        last_place, key = None, 0
        for instance in instances:
            place = (instance.file, instance.line)
            if not instance.line or place != last_place:
                text = f"{self.seed} {self._task.origin_of(instance)}".encode(errors="surrogatepass")
                key = int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())
                last_place = place
            yield instance, key

    def _draws_of(self, file: Any) -> Iterator[bool]:
        return self._draws.setdefault(repr(file), draws(self.share, self.seed))

    def _is_drawn(self, key: int, own_draws: Iterator[bool]) -> bool:
        if key not in self._sides and len(self._sides) < REMEMBERED_INPUTS:
            self._sides[key] = next(own_draws)
        return self._sides.get(key, self._by_checksum(key))

    def _by_checksum(self, key: int) -> bool:
        return key < self.share * 2**64


def _holds(sorted_keys: np.ndarray, key: int) -> bool:
    place = int(sorted_keys.searchsorted(np.uint64(key)))
    return place < len(sorted_keys) and int(sorted_keys[place]) == key


def _readers_disagree() -> ConfigurationError:
    return ConfigurationError(
        "validation_split cannot tell what to hold out, as the readers make different instances of the file.\n"
        "Have them set each instance's `origin` to its record's text, or give a validation_data_path."
    )
