"""Small helpers with no better home."""

import hashlib
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from os import PathLike
from typing import Any, TypeVar

from allentrain.common.checks import ConfigurationError
from allentrain.common.file_utils import write_atomically

JsonDict = dict[str, Any]
START_SYMBOL = "@start@"
END_SYMBOL = "@end@"

T = TypeVar("T")


def lazy_groups_of(iterable: Iterable[T], group_size: int) -> Iterator[list[T]]:
    """Yields lists of `group_size` items, of which the last may be shorter."""
    iterator = iter(iterable)
    while group := list(islice(iterator, group_size)):
        yield group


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


def dump_metrics(file_path: str | PathLike[str], metrics: JsonDict) -> None:
    with write_atomically(file_path) as temporary:
        temporary.write_text(json.dumps(sanitize(metrics), indent=2) + "\n")
