"""How much a prediction shows."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Shown(NamedTuple):
    """`top_k` keeps only that many of the best labels or sequences. `raw_outputs` are logits, masks and ids."""

    top_k: int | None = None
    raw_outputs: bool = False


# Not an argument, as users override the methods in between. A model that is called directly shows everything.
_shown = ContextVar("shown", default=Shown(raw_outputs=True))  # noqa: B039


def shown() -> Shown:
    """For `make_output_human_readable` to read."""
    return _shown.get()


@contextmanager
def showing(wanted: Shown) -> Iterator[None]:
    token = _shown.set(wanted)
    try:
        yield
    finally:
        _shown.reset(token)
