"""All that replay asks of CUDA. The tests put a recorder of CPU traces in its place."""

import gc
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor


class Recorder:
    """Its graphs share one pool of memory: replaying any of them may overwrite what the others have worked out."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._pool = torch.cuda.graph_pool_handle()
        self._generator = torch.cuda.default_generators[device.index]

    @staticmethod
    def circumstances(device: torch.device) -> Hashable | None:
        """What a graph depends on beside its module and arguments. `None` where none may run."""
        if device.index != torch.cuda.current_device() or torch.cuda.is_current_stream_capturing():
            return None
        precision = torch.backends.cuda.matmul.fp32_precision
        return torch.cuda.current_stream().cuda_stream, precision, torch.are_deterministic_algorithms_enabled()

    def record[T](self, work: Callable[[], T]) -> tuple[Callable[[], None], T]:
        """Gives a function that does the work on the device, and the tensors in which it leaves the result."""
        graph = torch.cuda.CUDAGraph()
        # Not `torch.cuda.graph`, which empties the allocator's cache each time.
        with _undisturbed(), _on_side_stream(self._device):
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                result = work()
            finally:
                graph.capture_end()
        return graph.replay, result

    def random_state(self) -> Tensor:
        return self._generator.get_state()

    def set_random_state(self, state: Tensor) -> None:
        self._generator.set_state(state)

    def reserved_bytes(self) -> int:
        return torch.cuda.memory_reserved(self._device)

    def total_bytes(self) -> int:
        return torch.cuda.get_device_properties(self._device).total_memory


RECORDERS: dict[str, type[Recorder]] = {"cuda": Recorder}
"""By the type of device."""


@contextmanager
def _on_side_stream(device: torch.device) -> Iterator[None]:
    """The default stream cannot be recorded. The two are kept in order, as a recording starts by resetting a seed."""
    usual, side = torch.cuda.current_stream(device), _side_stream(device)
    side.wait_stream(usual)
    with torch.cuda.stream(side):
        yield
    usual.wait_stream(side)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextmanager
def _undisturbed() -> Iterator[None]:
    """Freeing another graph would break the recording, and sharing its cuBLAS workspace would outlive that memory."""
    was_collecting = gc.isenabled()
    gc.disable()
    torch._C._cuda_clearCublasWorkspaces()
    try:
        yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()
        if was_collecting:
            gc.enable()
