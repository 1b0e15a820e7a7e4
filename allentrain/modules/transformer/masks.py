"""Tells transformers whether a batch has padding, which it would otherwise ask the device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from torch import Tensor

from allentrain.nn.fast_paths import runs_on_host
from allentrain.nn.host import host_copy

_known_mask: ContextVar[Tensor | None] = ContextVar("known_mask", default=None)


@contextmanager
def padding_known(mask: Tensor) -> Iterator[None]:
    """For a call of a pretrained model with this `attention_mask`."""
    copy = None if runs_on_host(mask) else host_copy(mask)
    if copy is None:
        yield
        return
    _register_mask_makers()
    token = _known_mask.set(copy)
    try:
        yield
    finally:
        _known_mask.reset(token)


@cache
def _register_mask_makers() -> None:
    from transformers import AttentionMaskInterface

    for name in ("sdpa", "eager"):
        AttentionMaskInterface.register(name, partial(_make_mask, AttentionMaskInterface()[name]))


def _make_mask(usual: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """The usual maker reads the padding to see if it may give no mask at all, which allows the quickest kernels."""
    known = _known_mask.get()
    padding = options.get("attention_mask")
    if known is not None and padding is not None:
        covers_all_keys = options.get("kv_length") == known.size(1) and not options.get("kv_offset")
        if padding.shape == known.shape and covers_all_keys and known.all():
            options["attention_mask"] = None
        else:
            options |= {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False}
    return usual(*arguments, **options)
