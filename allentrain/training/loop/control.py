"""Decisions that all processes must take together: who has data, and whether to validate, save or stop."""

import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import Any, Literal, NamedTuple, get_args

from allentrain import distributed
from allentrain.common.checks import AllentrainError
from allentrain.common.runtime.process import ECHO_SECONDS, REQUEUE_SIGNAL, STOP_SIGNALS, handling
from allentrain.data import TensorDict
from allentrain.distributed.slurm import save_deadline
from allentrain.nn.util import get_batch_size
from allentrain.training.loop.progress import Limits, Progress

Request = Literal["skip_batch", "end_epoch", "validate", "save", "stop"]

_REQUESTS: tuple[Request, ...] = get_args(Request)


class TrainingInterrupted(AllentrainError):
    def __init__(self, received: signal.Signals, step: int, saved: bool) -> None:
        remedy = "It is saved; continue with --recover." if saved else "There is no checkpointer, so it is not saved."
        super().__init__(f"{received.name} stopped training after step {step}. {remedy}")
        self.signal = received
        self.exit_status = 128 + received


class Census(NamedTuple):
    """The size of a batch group over all processes, and how many of those had no batch for it."""

    batches: int
    instances: int
    idle_ranks: int


class Control:
    """Collects this process's requests and signals, and makes them everyone's at each `vote`."""

    def __init__(self, progress: Progress, limits: Limits) -> None:
        self._progress = progress
        self._limits = limits
        self._asked: set[Request] = set()
        self._received: signal.Signals | None = None
        self._clock = time.monotonic()
        self._received_at = self._clock
        self._deadline = save_deadline()
        self._first_step = 0
        self.granted: set[Request] = set()
        self.interruption: signal.Signals | None = None

    def request(self, request: Request) -> None:
        if request not in _REQUESTS:
            raise ValueError(f"A request is one of {', '.join(_REQUESTS)}, not {request!r}.")
        self._asked.add(request)

    def take(self, request: Request) -> bool:
        """Whether the request was granted. It then counts as served."""
        was_granted = request in self.granted
        self.granted.discard(request)
        return was_granted

    def abandon_requests(self) -> None:
        """Forgets what has been asked since the last vote."""
        self._asked.clear()

    def was_signalled(self) -> bool:
        return self._received is not None

    def vote(self, group: Sequence[TensorDict] = ()) -> Census:
        """One all-reduce, which carries the size of the next group, the time, the requests and the signals."""
        # Not before a step is made, or a job that is short of time would be requeued for ever.
        if self._progress.step > self._first_step and time.time() >= self._deadline:
            self._received = self._received or REQUEUE_SIGNAL
        now = time.monotonic()
        # Only the primary's clock counts, so that the sum is one time for all.
        own_seconds = now - self._clock if distributed.is_primary() else 0.0
        self._clock = now
        own_census = Census(len(group), sum(map(get_batch_size, group)), idle_ranks=int(not group))
        own_requests = [request in self._asked for request in _REQUESTS]
        own_signals = [number is self._received for number in STOP_SIGNALS]
        totals = iter(distributed.all_sum([own_seconds, *own_census, *own_requests, *own_signals]))
        # The totals are read in the order in which they were sent.
        self._progress.seconds += next(totals)
        census = Census._make(int(next(totals)) for _ in own_census)
        requests = [request for request in _REQUESTS if next(totals)]
        signals = [number for number in STOP_SIGNALS if next(totals)]
        self._asked.clear()
        if requests or signals:
            self.granted.update(requests)
            self.interruption = signals[0] if signals else None
        return census

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Holds signals back until the next vote. A second Ctrl-C does not wait."""
        self._clock = time.monotonic()
        self._received = None
        self.interruption = None
        self._first_step = self._progress.step
        with handling(STOP_SIGNALS, self._receive):
            yield

    def _receive(self, number: int, frame: Any) -> None:
        may_insist = number == signal.SIGINT and not distributed.is_distributed()
        if self._received is None:
            self._received = signal.Signals(number)
            self._received_at = time.monotonic()
            if may_insist:
                # Not through the log, whose stream this handler may have interrupted.
                with suppress(OSError):
                    os.write(2, b"\nStopping after this step. Press Ctrl-C again to stop without saving it.\n")
        elif may_insist and time.monotonic() - self._received_at >= ECHO_SECONDS:
            raise KeyboardInterrupt

    def state_dict(self) -> dict[str, Any]:
        return {"granted": sorted(self.granted), "limits": asdict(self._limits)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.granted = set(state["granted"])
        if state["limits"] != asdict(self._limits):  # Extending a run overrules a callback that stopped it.
            self.granted.discard("stop")
