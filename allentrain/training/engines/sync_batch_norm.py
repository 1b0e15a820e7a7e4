"""Batch norm over the batches of all processes. torch's `SyncBatchNorm` runs only on GPUs."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from allentrain.common.checks import ConfigurationError

Role = Literal["batch", "weightless", "stand_in"]
"""What a process is running in a pass. Only a `batch` gives gradients, and a `stand_in` counts for nothing at all."""


def synchronize_batch_norms(model: torch.nn.Module, role: Callable[[], Role | None]) -> None:
    """While there is no role, the processes may not be in step, and so each norm works alone."""
    norms = [module for module in model.modules() if isinstance(module, _BatchNorm)]
    if not norms:
        raise ConfigurationError("sync_batch_norm is set, but the model has no batch norm.")
    for norm in norms:
        vars(norm)["forward"] = partial(_forward, norm, norm.forward, role)


def _forward(norm: Any, alone: Callable[[Tensor], Tensor], role: Callable[[], Role | None], inputs: Tensor) -> Tensor:
    if role() is None or not norm.training:
        return alone(inputs)
    values = inputs.movedim(1, -1).to(torch.promote_types(inputs.dtype, torch.float32))
    rows = values.flatten(0, -2)
    own_variance, own_mean = torch.var_mean(rows, 0, correction=0)
    own_variance = own_variance.double()
    own_mean = own_mean.double()
    moments = torch.stack([torch.ones_like(own_mean), own_mean, own_variance + own_mean**2]) * len(rows)
    count, total, squares = _SumOverProcesses.apply(moments, role)
    mean = total / count
    variance = (squares / count - mean**2).clamp(min=0)
    if norm.track_running_stats:
        unbiased_variance = variance * count / (count - 1).clamp(min=1)
        _update_running_statistics(norm, mean.detach(), unbiased_variance.detach())
    values = (values - mean.to(values.dtype)) * (variance + norm.eps).rsqrt().to(values.dtype)
    if norm.weight is not None:
        values = values * norm.weight
    if norm.bias is not None:
        values = values + norm.bias
    return values.movedim(-1, 1).to(inputs.dtype)


def _update_running_statistics(norm: Any, mean: Tensor, variance: Tensor) -> None:
    norm.num_batches_tracked += 1
    weight = 1 / int(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
    norm.running_mean.lerp_(mean.to(norm.running_mean.dtype), weight)
    norm.running_var.lerp_(variance.to(norm.running_var.dtype), weight)


class _SumOverProcesses(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, role: Callable[[], Role | None]) -> Tensor:
        context.role = role
        return _sum(values, counts=role() != "stand_in")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _sum(gradient, counts=context.role() == "batch"), None


def _sum(values: Tensor, counts: bool) -> Tensor:
    total = values.clone(memory_format=torch.contiguous_format) if counts else values.new_zeros(values.shape)
    dist.all_reduce(total)
    return total
