"""Defaults that decide what a trained model computes. An archive records them, and is read with its own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

OURS: Mapping[str, Any] = {
    "tokenizer": "words",
    "accuracy3_by_logits": True,
    "character_namespace": "token_characters",
    "label_namespace_for_each_task": True,
    "raw_outputs": False,
    "space_before_words": True,
    "unknown_piece_for_empty_words": True,
    "unscored_pos_tags": [],
}
# Not an argument, as plugins' constructors build parts too; not plain state, as threads may load different archives.
_current = ContextVar("defaults", default=OURS)


def current() -> Mapping[str, Any]:
    """For constructors to read."""
    return _current.get()


@contextmanager
def in_force(defaults: Mapping[str, Any]) -> Iterator[None]:
    token = _current.set({**OURS, **defaults})
    try:
        yield
    finally:
        _current.reset(token)
