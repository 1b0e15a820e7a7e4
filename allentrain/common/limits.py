"""Input beyond these is refused, before it can take all the time or the memory. docs/data.md lists them."""

from collections.abc import Iterable
from typing import Any

from allentrain.common.checks import DataError

MAX_ARCHIVE_BYTES = 200 * 2**30
MAX_ARCHIVE_EXPANSION = 200
"""How many times its own size an archive may unpack to, above `FREE_ARCHIVE_BYTES`."""
FREE_ARCHIVE_BYTES = 2**26
MAX_ARCHIVE_MEMBERS = 10_000
MAX_JSON_BYTES = 2**24
MAX_NESTING = 100
MAX_LINE_LENGTH = 2**27
MAX_SEQUENCE_LENGTH = 1_000_000
MAX_WORD_LENGTH = 100_000
"""In characters, for a model that reads them."""
MAX_PARSED_WORDS = 5_000
"""In one sentence. A parser scores every pair of them."""


def check_parsed_words(count: int) -> None:
    if count > MAX_PARSED_WORDS:
        raise DataError(f"a sentence to parse may have at most {MAX_PARSED_WORDS:,} words, not {count:,}. Split it.")


def is_nested_too_deeply(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        level = [item for container in level if isinstance(container, dict | list) for item in _items(container)]
        if not level:
            return False
    return True


def _items(container: dict[Any, Any] | list[Any]) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container
