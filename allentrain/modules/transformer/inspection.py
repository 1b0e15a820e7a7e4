"""Looks at a pretrained model's inputs and attention."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from allentrain.common.checks import ConfigurationError
from allentrain.common.config.signatures import signature_of
from allentrain.nn.util import TextTensors


def word_pieces(tokens: TextTensors) -> tuple[Tensor, Tensor]:
    """A text field's piece ids, and their mask."""
    for tensors in tokens.values():
        if "token_ids" in tensors:
            return tensors["token_ids"], tensors.get("wordpiece_mask", tensors["mask"])
    raise ConfigurationError("This model needs the pretrained_transformer tokenizer and indexer.")


def cache_key(model: Any) -> str:
    """What a decoder calls its cache, in and out. GPU images often have a transformers from before it was renamed."""
    return "cache" if "cache" in signature_of(model.forward).parameters else "past_key_values"


def pieces_of(tokenizer: Any, ids: Tensor, mask: Tensor) -> list[list[str]]:
    return [tokenizer.convert_ids_to_tokens(row[real].tolist()) for row, real in zip(ids, mask, strict=True)]


@contextmanager
def showing_attention(model: Any) -> Iterator[Any]:
    """The fused kernels, which are the default, never have the attention weights as a whole."""
    configs = {id(part.config): part.config for part in model.modules() if hasattr(part, "config")}.values()
    usual = [config._attn_implementation for config in configs]
    for config in configs:
        config._attn_implementation = "eager"
    try:
        yield model
    finally:
        for config, implementation in zip(configs, usual, strict=True):
            config._attn_implementation = implementation
