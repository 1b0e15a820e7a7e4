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
        self._clock = self._received_at = time.monotonic()
        self._deadline, self._first_step = save_deadline(), 0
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
        elapsed, self._clock = now - self._clock, now
        batches, instances, idle_ranks, seconds, *votes = distributed.all_sum(
            [
                len(group),
                sum(map(get_batch_size, group)),
                not group,
                elapsed * distributed.is_primary(),
                *(request in self._asked for request in _REQUESTS),
                *(number is self._received for number in STOP_SIGNALS),
            ]
        )
        self._progress.seconds += seconds
        self._asked.clear()
        if any(votes):
            chosen: list[Any] = [
                option for option, count in zip((*_REQUESTS, *STOP_SIGNALS), votes, strict=True) if count
            ]
            self.granted.update(option for option in chosen if option in _REQUESTS)
            self.interruption = next((option for option in chosen if option in STOP_SIGNALS), None)
        return Census(int(batches), int(instances), int(idle_ranks))

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Holds signals back until the next vote. A second Ctrl-C does not wait."""
        self._clock, self._received, self.interruption = time.monotonic(), None, None
        self._first_step = self._progress.step
        with handling(STOP_SIGNALS, self._receive):
            yield

    def _receive(self, number: int, frame: Any) -> None:
        may_insist = number == signal.SIGINT and not distributed.is_distributed()
        if self._received is None:
            self._received, self._received_at = signal.Signals(number), time.monotonic()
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
