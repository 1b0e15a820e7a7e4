"""Small helpers with no better home."""

import hashlib
import json
import logging
import math
import os
import random
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, chdir, contextmanager
from itertools import islice
from os import PathLike
from typing import Any

from allentrain.common.checks import ConfigurationError
from allentrain.common.file_utils import write_atomically

JsonDict = dict[str, Any]
START_SYMBOL = "@start@"
END_SYMBOL = "@end@"


def lazy_groups_of[T](iterable: Iterable[T], group_size: int) -> Iterator[list[T]]:
    """Yields lists of `group_size` items, of which the last may be shorter."""
    iterator = iter(iterable)
    while group := list(islice(iterator, group_size)):
        yield group


def group_by_count(iterable: Iterable[Any], count: int, default_value: Any) -> list[list[Any]]:
    """The last group is filled up with `default_value`."""
    return [pad_sequence_to_length(group, count, lambda: default_value) for group in lazy_groups_of(iterable, count)]


def pad_sequence_to_length(
    sequence: Iterable[Any],
    desired_length: int,
    default_value: Callable[[], Any] = lambda: 0,
    padding_on_right: bool = True,
) -> list[Any]:
    """A sequence that is too long is cut on the side that would be padded."""
    items = list(sequence)
    padding = [default_value() for _ in range(desired_length - len(items))]
    if padding_on_right:
        return items[:desired_length] + padding
    excess = max(0, len(items) - desired_length)
    return padding + items[excess:]


def ensure_list[T](iterable: Iterable[T]) -> list[T]:
    return iterable if isinstance(iterable, list) else list(iterable)


def is_lazy(iterable: Iterable[Any]) -> bool:
    return not isinstance(iterable, list)


def shuffle_iterable[T](i: Iterable[T], pool_size: int = 1024) -> Iterator[T]:
    """Holds at most `pool_size` items, and yields one of them at random."""
    pool: list[T] = []
    for item in i:
        pool.insert(random.randint(0, len(pool)), item)
        if len(pool) == pool_size:
            yield pool.pop()
    yield from pool


def cycle_iterator_function[T](iterator_function: Callable[[], Iterable[T]]) -> Iterator[T]:
    """Like `itertools.cycle`, but it starts a new iterator each time, and so holds no items."""
    while True:
        yield from iterator_function()


def add_noise_to_dict_values[T](dictionary: Mapping[T, float], noise_param: float) -> dict[T, float]:
    """Changes each value by up to that share of itself."""
    return {key: value * random.uniform(1 - noise_param, 1 + noise_param) for key, value in dictionary.items()}


def namespace_match(pattern: str, namespace: str) -> bool:
    """A pattern may start with a star, as `*tags` does."""
    return namespace.endswith(pattern[1:]) if pattern.startswith("*") else namespace == pattern


def sanitize_wordpiece(wordpiece: str) -> str:
    """Without the mark of its place in a word."""
    return re.sub(r"^(##|Ġ|▁)", "", wordpiece)


def flatten_filename(file_path: str) -> str:
    return file_path.replace("/", "_SLASH_")


def pushd(new_dir: str | PathLike[str], verbose: bool = False) -> AbstractContextManager[None]:
    return chdir(new_dir)


@contextmanager
def push_python_path(path: str | PathLike[str]) -> Iterator[None]:
    entry = os.path.realpath(path)
    sys.path.insert(0, entry)
    try:
        yield
    finally:
        sys.path.remove(entry)


def derive_seed(*parts: object) -> int:
    """A 32-bit seed that depends only on `parts`: the same in every process and after any resume."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=4).digest())


def matches_any(patterns: Iterable[str], name: str) -> bool:
    """Whether any of a config's regular expressions is found in `name`."""
    try:
        return any(re.search(pattern, name) for pattern in patterns)
    except re.error as error:
        raise ConfigurationError(f"{error.pattern!r} is not a regular expression: {error}.") from None


def sanitize(x: Any) -> Any:
    """Turns tensors, arrays and tokens into what JSON can hold. NaN and the infinities become `None`."""
    if x is None or isinstance(x, str | int):
        return x
    if isinstance(x, float):
        return x if math.isfinite(x) else None
    if hasattr(x, "tolist"):
        return sanitize(x.tolist())
    if isinstance(x, Mapping):
        return {key: sanitize(value) for key, value in x.items()}
    if isinstance(x, list | tuple | set):
        return [sanitize(item) for item in x]
    if hasattr(x, "to_json"):
        return x.to_json()
    raise TypeError(f"Cannot write a {type(x).__name__} as JSON. Give its class a to_json method.")


def dump_metrics(file_path: str | PathLike[str] | None, metrics: JsonDict, log: bool = False) -> None:
    text = json.dumps(sanitize(metrics), indent=2)
    if file_path:
        with write_atomically(file_path) as temporary:
            temporary.write_text(text + "\n")
    if log:
        logging.getLogger(__name__).info("Metrics: %s", text)
