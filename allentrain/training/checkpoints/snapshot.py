"""A copy of a run's state in the host's memory, which training no longer changes."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from allentrain.nn.containers import tensors_in
from allentrain.nn.weights import copy_to_cpu

MAX_BYTES_FROM_CPU = 2**29
"""Training on the CPU needs the same memory and the same cores, so a larger copy would cost more than it gains."""
MAX_BYTES_FROM_DEVICE = 2**32
"""Enough for BERT-large with Adam."""


def snapshot(state: dict[str, Any], device: torch.device, unchanging: Iterable[Tensor] = ()) -> dict[str, Any] | None:
    """`None` if it would take too much memory. The `unchanging` tensors are on the CPU already, and are not copied."""
    copies: dict[int, Any] = {id(tensor): tensor for tensor in unchanging}
    weights = state["weights"]
    rest = {name: part for name, part in state.items() if name != "weights"}
    others = {id(tensor): tensor for tensor in tensors_in(rest) if id(tensor) not in copies}
    size = sum(tensor.numel() * tensor.itemsize for tensor in (*weights.values(), *others.values()))
    if size > (MAX_BYTES_FROM_CPU if device.type == "cpu" else MAX_BYTES_FROM_DEVICE):
        return None
    for identity, tensor in others.items():
        copies[identity] = tensor.detach().to("cpu", copy=True)
    return {"weights": copy_to_cpu(weights), **deepcopy(rest, memo=copies)}
