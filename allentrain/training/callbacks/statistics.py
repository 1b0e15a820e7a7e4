"""Figures about parameters and gradients. Every process must ask for them, and only the primary gets any."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from allentrain import distributed
from allentrain.training.callbacks.entries import Entry, Histogram

Tensors = Mapping[str, Tensor]


def moments_of(noun: str, tensors: Tensors) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for name, tensor in _whole(tensors):
        deviation, mean = torch.std_mean(tensor, correction=0)
        entries |= {f"{noun}_mean/{name}": mean.item(), f"{noun}_std/{name}": deviation.item()}
    return entries


def histograms_of(noun: str, tensors: Tensors) -> dict[str, Entry]:
    return {f"{noun}_histogram/{name}": Histogram.of(tensor) for name, tensor in _whole(tensors)}


def copies_of(parameters: Tensors) -> dict[str, Tensor]:
    """On the CPU, so that a model that only just fits its GPU still does."""
    return {name: tensor.to("cpu", copy=True) for name, tensor in _whole(parameters)}


def update_ratios(before: Tensors, after: Tensors) -> dict[str, Entry]:
    """The norm of each parameter's change over the norm that it had, unless that was 0."""
    ratios: dict[str, Entry] = {}
    for name, tensor in _whole(after):
        if norm := torch.linalg.vector_norm(before[name]).item():
            ratios[f"update_ratio/{name}"] = torch.linalg.vector_norm(tensor.cpu() - before[name]).item() / norm
    return ratios


def _whole(tensors: Tensors) -> Iterator[tuple[str, Tensor]]:
    """Dense and in fp32. Sharded ones are gathered one at a time, as all of them together may not fit."""
    for name, tensor in tensors.items():
        tensor = tensor.detach()
        if hasattr(tensor, "full_tensor"):  # Not isinstance, as the module of DTensor is slow to import.
            tensor = tensor.full_tensor()
        if distributed.is_primary() and tensor.numel():
            yield name, tensor.to_dense().float()
