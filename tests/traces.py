"""Stands in for CUDA graphs on the CPU: it records the operators that some work calls, and calls them again."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from allentrain.nn import fast_paths
from allentrain.nn.replay.recorder import RECORDERS


def act_as_a_gpu(monkeypatch):
    """The CPU then takes the paths that a GPU takes, and replays."""
    monkeypatch.setattr(fast_paths, "HOST_DEVICES", set())
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # Its LSTM has memory that a trace cannot follow.
    monkeypatch.setitem(RECORDERS, "cpu", TraceRecorder)


def _tensors(nested):
    return [leaf for leaf in tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


def _address(tensor):
    return tensor.untyped_storage().data_ptr()


class Trace(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.steps, self.made = [], {}

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator not in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default)
        result = operator(*args, **(kwargs or {}))
        given = set(map(_address, _tensors((args, kwargs))))
        self.made |= {_address(tensor): tensor.data for tensor in _tensors(result) if _address(tensor) not in given}
        if not operator.is_view:  # `data` is the memory alone, as a graph knows it.
            self.steps.append(tree_map_only(torch.Tensor, lambda it: it.data, (operator, args, kwargs or {}, result)))
        return result

    def replay(self):
        with torch.autocast("cpu", enabled=False):
            for operator, args, kwargs, result in self.steps:
                for old, new in zip(_tensors(result), _tensors(operator(*args, **kwargs)), strict=True):
                    old.copy_(new)


class TraceRecorder:
    """As harsh as a shared pool may be: a replay spoils all that the other traces have made."""

    total = 2**40
    reserved = 0

    def __init__(self, device):
        self._traces = []

    @staticmethod
    def circumstances(device):
        return ()

    def record(self, work):
        with Trace() as trace:
            result = work()
        self._traces.append(trace)
        TraceRecorder.reserved += sum(tensor.nbytes for tensor in trace.made.values())

        def replay():
            trace.replay()
            self._spoil(tensor for other in self._traces if other is not trace for tensor in other.made.values())

        return replay, result

    def _spoil(self, tensors):
        for tensor in tensors:
            if tensor.is_floating_point():
                tensor.fill_(torch.nan)

    def random_state(self):
        return torch.get_rng_state()

    def set_random_state(self, state):
        torch.set_rng_state(state)

    def reserved_bytes(self):
        return TraceRecorder.reserved

    def total_bytes(self):
        return self.total
