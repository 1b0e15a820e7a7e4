"""The engine that keeps a whole copy of the model in each process."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
import torch.distributed as dist
from overrides import override
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from allentrain import distributed
from allentrain.models import Model
from allentrain.training.engines.engine import Engine


@Engine.register("ddp")
class DdpEngine(Engine):
    """Adds up the processes' gradients once for each update, while the last backward pass runs."""

    def __init__(self, model: Model, **kwargs: Any) -> None:
        super().__init__(model, **kwargs)
        self._wrapped: DistributedDataParallel | None = None
        self._synced: set[int] = set()
        for tensor in (*model.parameters(), *model.buffers()) if distributed.is_distributed() else ():
            dist.broadcast(tensor.detach(), 0)

    @override
    def differentiate(self, share: Callable[[], Tensor | None], sync: bool) -> None:
        if not distributed.is_distributed():
            super().differentiate(share, sync)
            return
        wrapped = self._wrapping_all_trainable()
        with nullcontext() if sync else wrapped.no_sync():
            wrapped(share).backward()

    def _wrapping_all_trainable(self) -> DistributedDataParallel:
        """DDP knows only the parameters that were trainable when it was made, so it is made again after a thaw."""
        trainable = [parameter for parameter in self._parameters if parameter.requires_grad]
        if self._wrapped is None or not self._synced.issuperset(map(id, trainable)):
            self._synced.update(map(id, trainable))
            frozen = [each for each in self._parameters if id(each) in self._synced and not each.requires_grad]
            root = _Root([each for each in self._parameters if id(each) in self._synced], self.device)
            root.requires_grad_(True)
            self._wrapped = DistributedDataParallel(root, init_sync=False, find_unused_parameters=True)
            self._wrapped.register_comm_hook(None, _add_up)
            for parameter in frozen:
                parameter.requires_grad_(False)
        return self._wrapped


class _Root(torch.nn.Module):
    """Runs any objective as its forward pass. The anchor gives a process with no batch something to differentiate."""

    def __init__(self, parameters: list[torch.nn.Parameter], device: torch.device) -> None:
        super().__init__()
        self.anchor = torch.nn.Parameter(torch.zeros((), device=device))
        self.synced = torch.nn.ParameterList(parameters)

    def forward(self, share: Callable[[], Tensor | None]) -> Tensor:
        value = share()
        return self.anchor * 0 if value is None else value


def _add_up(state: None, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
    """DDP by itself would take the mean."""
    return dist.all_reduce(bucket.buffer(), async_op=True).get_future().then(lambda done: done.value()[0])
