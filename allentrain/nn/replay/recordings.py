"""Which shapes get recorded, and how much memory that may take."""

import logging
from collections.abc import Hashable, Sequence
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor, nn

from allentrain.nn.replay.call import Call
from allentrain.nn.replay.passes import Passes, Workspace
from allentrain.nn.replay.recorder import RECORDERS

logger = logging.getLogger(__name__)

MAX_SHAPES = 64
MAX_SHARE_OF_MEMORY = 0.25
"""Of the device's, for all recordings together."""

_alive: WeakSet["Recordings"] = WeakSet()


class Recordings:
    """Those of one function of one module, while the module stays as it is."""

    def __init__(self, device: torch.device, attributes: Sequence[object]) -> None:
        self._device = device
        self._attributes = attributes  # They are known by their ids, which a freed object would pass on.
        self._too_large = float("inf")
        self._seen: set[Hashable] = set()
        self._start_afresh()
        _alive.add(self)

    def _start_afresh(self) -> None:
        self._workspace = Workspace(RECORDERS[self._device.type](self._device))
        self._passes: dict[Hashable, Passes] = {}
        self._bytes = 0

    def run(self, call: Call, modules: Sequence[nn.Module], weights: Sequence[Tensor]) -> Any:
        shape = call.shape()
        if shape not in self._passes and self._is_worth_recording(call, shape):
            self._record(call, shape, modules, weights)
        passes = self._passes.get(shape)
        return call.run(call.inputs) if passes is None else passes(call, weights)

    def _is_worth_recording(self, call: Call, shape: Hashable) -> bool:
        """Recording takes as long as a few plain passes, so a shape must come back first."""
        if len(self._passes) >= MAX_SHAPES or _size(call) >= self._too_large:
            return False
        was_seen = shape in self._seen
        self._seen.add(shape)
        return was_seen

    def _record(self, call: Call, shape: Hashable, modules: Sequence[nn.Module], weights: Sequence[Tensor]) -> None:
        recorder = self._workspace.recorder
        before = recorder.reserved_bytes()
        try:
            self._passes[shape] = Passes(call, modules, weights, self._workspace)
        except torch.OutOfMemoryError:
            fits = False
        else:
            self._bytes += max(0, recorder.reserved_bytes() - before)
            held = sum(recordings._bytes for recordings in _alive if recordings._device == self._device)
            fits = held <= MAX_SHARE_OF_MEMORY * recorder.total_bytes()
        if not fits:
            # A pool is freed only as a whole. Batches this large keep the device busy without replay.
            logger.debug("Graphs of %s took too much memory, so only smaller ones are made.", type(call.module))
            self._too_large = _size(call) * 0.75
            self._start_afresh()


def _size(call: Call) -> int:
    return sum(tensor.numel() for tensor in call.inputs)
