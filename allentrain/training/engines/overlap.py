"""Adds up gradients while the backward pass still runs, with torch's `DistributedDataParallel`."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.autograd.graph import Node, get_gradient_edge
from torch.nn import Parameter
from torch.nn.parallel import DistributedDataParallel

from allentrain import distributed
from allentrain.training.engines.backward_graph import look_ahead

_BUCKETS = 8
"""The last bucket travels after the pass, so even a small model needs several."""
_LEAST_BUCKET_MB = 1
_MOST_BUCKET_MB = 25
_ANCHOR_SIZE = 64
"""Enough to keep the gradients that follow it in a bucket aligned, as fast kernels want them."""


class Overlap:
    """Makes an update's last backward pass, inside which the gradients of all its passes become sums over processes.

    `DistributedDataParallel` wraps the parameters, not the model, and is shown the loss only after the forward pass.
    So an objective may call the model in any way, and the processes can first agree whether it will serve. That depends
    on the update alone, and so do the buckets: a resumed run adds the same numbers in the same order.
    """

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self._parameters = parameters
        self._accumulators: list[Node] = []
        self._wrapper: DistributedDataParallel | None = None
        # It says so even of the stride of a dimension of size 1, as in a CNN's narrowest filters, which means nothing.
        warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")

    def backward(self, value: Tensor | None) -> set[Parameter]:
        """Every process calls it, even with nothing to back-propagate. Gives the parameters that it has added up."""
        outlook = look_ahead(value)
        has_sparse = any(parameter.grad is not None and parameter.grad.is_sparse for parameter in self._parameters)
        used = self._agree(outlook.reached, objects=has_sparse or not outlook.is_plain)
        if not used:
            if value is not None:
                value.backward()
            return set()
        trainable = self._trainable()
        wrapper = self._wrap(trainable)
        for parameter in trainable:
            # The wrapper remembers every backward pass, and fails if a gradient that it saw has since been cleared.
            if parameter.grad is None and parameter not in outlook.reached:
                parameter.grad = torch.zeros_like(parameter)
        if value is not None and not outlook.reached.isdisjoint(trainable):
            wrapper(value).backward()
        else:
            if value is not None:
                value.backward()
            wrapper(None).backward()
        for parameter in trainable:
            if parameter not in used:
                parameter.grad = None
        return used

    def release(self) -> None:
        """Frees the buckets, and takes the wrapper's hooks off the parameters."""
        self._wrapper = None
        self._accumulators = []

    def _trainable(self) -> list[Parameter]:
        return [parameter for parameter in self._parameters if parameter.requires_grad]

    def _agree(self, reached: set[Tensor], objects: bool) -> set[Parameter]:
        """The parameters for which some process will have a gradient, or none if these are better sent afterwards."""
        trains = [parameter.requires_grad for parameter in self._parameters]
        has = [parameter.grad is not None or parameter in reached for parameter in self._parameters]
        has_pass = not reached.isdisjoint(self._parameters)
        objections, passes, *counts = distributed.all_sum([objects, has_pass, *trains, *has])
        train_counts = counts[: len(trains)]
        has_counts = counts[len(trains) :]
        freezing_differs = any(0 < count < distributed.world_size() for count in train_counts)
        if objections or freezing_differs or not passes:
            return set()
        trainable = self._trainable()
        used = {parameter for parameter, count in zip(self._parameters, has_counts, strict=True) if count}
        used.intersection_update(trainable)
        # The wrapper sends zeros for the idle ones.
        is_mostly_idle = 2 * _megabytes(used) < _megabytes(trainable)
        return set() if is_mostly_idle else used

    def _wrap(self, parameters: list[Parameter]) -> DistributedDataParallel:
        """Anew when freezing changes, or a parameter has been moved and so has lost its hook. That sends nothing."""
        accumulators = [get_gradient_edge(parameter).node for parameter in parameters]
        if self._wrapper is None or accumulators != self._accumulators:
            self.release()
            self._accumulators = accumulators
            self._wrapper = DistributedDataParallel(
                _Holder(parameters),
                init_sync=False,
                bucket_cap_mb=min(max(_LEAST_BUCKET_MB, round(_megabytes(parameters) / _BUCKETS)), _MOST_BUCKET_MB),
                find_unused_parameters=True,  # This also stops it from sorting its buckets anew after its first pass.
                gradient_as_bucket_view=True,
            )
            self._wrapper.register_comm_hook(None, _sum_bucket)
        return self._wrapper


class _Holder(torch.nn.Module):
    """The exchange starts with a first gradient. A process that has none to make makes one for `anchor`."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        super().__init__()
        self.anchor = Parameter(parameters[0].new_zeros(_ANCHOR_SIZE))
        self.held = torch.nn.ParameterList(parameters)

    def forward(self, value: Tensor | None) -> Tensor:
        return self.anchor.sum() * 0 if value is None else value


def _sum_bucket(state: None, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
    """In place of the mean, as each batch's loss already has its weight."""
    work: Any = dist.all_reduce(bucket.buffer(), async_op=True)
    return work.get_future().then(lambda done: done.value()[0])


def _megabytes(parameters: Iterable[Parameter]) -> float:
    return sum(parameter.nbytes for parameter in parameters) / 2**20
