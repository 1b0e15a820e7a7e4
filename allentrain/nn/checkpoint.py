"""Trades time for memory, by computing a module's activations again in the backward pass."""

from functools import partial
from typing import Any

from torch import nn
from torch.utils.checkpoint import checkpoint

from allentrain.common import Registrable
from allentrain.nn.fast_paths import wrap


class CheckpointWrapper(Registrable):
    """Makes a module compute its activations again in the backward pass, in place of keeping them."""

    default_implementation = "torch"

    def wrap_module(self, module: nn.Module, **kwargs: Any) -> nn.Module:
        raise NotImplementedError


@CheckpointWrapper.register("torch")
class TorchCheckpointWrapper(CheckpointWrapper):
    """Saves memory by torch's activation checkpointing, which runs a module again in the backward pass."""

    def wrap_module(self, module: nn.Module, **kwargs: Any) -> nn.Module:
        """In place, so that the weights keep their names."""
        wrap(module, partial(checkpoint, use_reentrant=False, **kwargs))
        return module
