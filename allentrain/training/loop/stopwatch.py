"""Where a process's time goes."""

import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import override

import torch

_MAX_OPEN_LAPS = 64


class Stopwatch:
    """Adds up time by phase: each lap goes to the phase that it names."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._last = time.perf_counter()

    @staticmethod
    def for_device(device: torch.device) -> "Stopwatch":
        return _GpuStopwatch(device) if device.type == "cuda" else Stopwatch()

    @property
    def seconds(self) -> dict[str, float]:
        return self._seconds

    def lap(self, phase: str) -> None:
        now = time.perf_counter()
        self._seconds[phase] += now - self._last
        self._last = now

    def timing[T](self, phase: str, items: Iterable[T]) -> Iterator[T]:
        """Yields the items, and counts the time that each takes to arrive."""
        self.lap("other")
        for item in items:
            self.lap(phase)
            yield item
            self.lap("other")


class _GpuStopwatch(Stopwatch):
    """A lap ends when the GPU gets there. By the host's clock, all its work would count for the phase that waits."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._stream = torch.cuda.current_stream(device)
        self._spare = [torch.cuda.Event(enable_timing=True) for _ in range(_MAX_OPEN_LAPS)]
        self._open: deque[tuple[str, torch.cuda.Event]] = deque()
        self._start = torch.cuda.Event(enable_timing=True)
        self._start.record(self._stream)

    @property
    @override
    def seconds(self) -> dict[str, float]:
        while self._open:
            self._close_oldest()
        return self._seconds

    @override
    def lap(self, phase: str) -> None:
        if not self._spare:
            self._close_oldest()
        end = self._spare.pop()
        end.record(self._stream)
        self._open.append((phase, end))

    def _close_oldest(self) -> None:
        phase, end = self._open.popleft()
        end.synchronize()
        self._seconds[phase] += self._start.elapsed_time(end) / 1000
        self._spare.append(self._start)
        self._start = end
