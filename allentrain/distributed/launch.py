"""Runs a function as every rank of a job, and ends them all when one fails."""

import importlib
import logging
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

import torch

from allentrain.common.checks import ConfigurationError
from allentrain.common.config.registrable import modules_with_components
from allentrain.common.runtime.cores import usable_cores
from allentrain.common.runtime.logging import log_to_stderr
from allentrain.common.runtime.process import ECHO_SECONDS, STOP_SIGNALS, handling, tune_process
from allentrain.distributed.agreement import check_all_agree, fingerprint
from allentrain.distributed.collectives import is_distributed, keep_to_own_cores
from allentrain.distributed.group import DistributedError, joined
from allentrain.distributed.placement import Placement, from_launcher, tcp_address
from allentrain.distributed.processes import Processes

GRACE_SECONDS = 3
"""How long the other ranks have to clean up after one has failed."""


def run_as_job[T](
    function: Callable[[], T],
    nproc: int | None = None,
    processes: Processes | None = None,
    node_rank: int = 0,
    task: Mapping[str, Any] | None = None,
) -> T | None:
    """Calls `function` here: alone, or as the rank that a launcher has made of this process.

    If several processes are asked for, it is called in new ones instead, and the result is `None`.
    `task` says what the function will do. Unless it is the same on every rank, none of them starts.
    """
    processes = processes or Processes()
    function = partial(_once_agreed, function, fingerprint(task or {}))
    keep_to_own_cores()
    if is_distributed():
        return function()
    if placement := from_launcher():
        if nproc or node_rank:
            raise ConfigurationError("A launcher has started several processes. Leave out --nproc and --node-rank.")
        with joined(placement, processes):
            return function()
    count = processes.on_each_node(nproc)
    if count * processes.num_nodes == 1 and not node_rank:
        return function()
    _run_ranks(function, count, processes, node_rank, wants_results=False)
    return None


def _once_agreed[T](function: Callable[[], T], task: dict[str, str]) -> T:
    check_all_agree(task)
    return function()


def run_on_processes[T](function: Callable[[], T], nproc: int, processes: Processes | None = None) -> list[T]:
    """Calls `function` in `nproc` new processes, and gives their results in rank order. It must be picklable."""
    return _run_ranks(function, nproc, processes or Processes(), 0, wants_results=True)


@dataclass
class _Order:
    """What a rank is to do, and what it needs of the process that starts it."""

    function: bytes
    processes: Processes
    threads: int
    wants_result: bool
    modules: list[str] = field(default_factory=modules_with_components)
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    log_level: int = field(default_factory=logging.getLogger("allentrain").getEffectiveLevel)


class _Report(NamedTuple):
    time: float
    error: BaseException | None
    result: Any = None


def _run_ranks[T](
    function: Callable[[], T], nproc: int, processes: Processes, node: int, wants_results: bool
) -> list[T]:
    if not 0 <= node < processes.num_nodes:
        raise ConfigurationError(f"--node-rank is {node}, but distributed.num_nodes is {processes.num_nodes}.")
    if "forkserver" not in multiprocessing.get_all_start_methods():
        raise ConfigurationError("Several processes need Linux or macOS. Leave out --nproc and the distributed block.")
    threads = torch.get_num_threads()
    if "OMP_NUM_THREADS" not in os.environ:
        threads = min(threads, usable_cores()) // nproc
    order = _Order(pickle.dumps(function), processes, max(1, threads), wants_results)
    # The ranks are forks of a server that has imported torch once, and has no threads or CUDA state to pass on.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["allentrain.experiments.train", "torch._dynamo"])
    ranks: dict[Connection, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        point = f"file://{folder}/store"
        if processes.num_nodes > 1:
            point = tcp_address(processes.primary_address, processes.primary_port)
        try:
            for local in range(nproc):
                placement = Placement(node * nproc + local, processes.num_nodes * nproc, local, nproc, point)
                reader, writer = context.Pipe(duplex=False)
                process = context.Process(target=_serve, args=(order, placement, writer), name=f"Rank {placement.rank}")
                process.start()
                ranks[reader] = process
                writer.close()
            with _passing_signals_on(list(ranks.values())):
                reports = _collect(ranks)
        finally:
            for process in ranks.values():
                process.kill()
                process.join()
    for report in sorted(reports.values(), key=lambda report: report.time):
        if report.error:
            raise report.error
    return [reports[pipe].result for pipe in ranks]


def _collect(ranks: dict[Connection, Any]) -> dict[Connection, _Report]:
    reports: dict[Connection, _Report] = {}
    deadline = None
    while waiting := [pipe for pipe in ranks if pipe not in reports]:
        ready: Any = wait(waiting, None if deadline is None else max(0, deadline - time.monotonic()))
        if not ready:
            break
        for pipe in ready:
            try:
                reports[pipe] = pickle.loads(pipe.recv_bytes())
            except EOFError:  # The other ranks' errors follow from this one, so it goes first.
                reports[pipe] = _Report(0.0, _death_of(ranks[pipe]))
            if reports[pipe].error:
                deadline = deadline or time.monotonic() + GRACE_SECONDS
    return reports


def _death_of(process: Any) -> DistributedError:
    process.join()
    if process.exitcode >= 0:
        return DistributedError(f"{process.name} exited with status {process.exitcode}.")
    cause = signal.Signals(-process.exitcode)
    hint = " The system may have run out of memory." if cause is signal.SIGKILL else ""
    return DistributedError(f"{process.name} was killed by {cause.name}.{hint}")


@contextmanager
def _passing_signals_on(processes: Sequence[Any]) -> Iterator[None]:
    """The ranks save and stop together. A second Ctrl-C does not wait for that."""
    received: list[float] = []

    def pass_on(number: int, frame: Any) -> None:
        received.append(time.monotonic())
        if number == signal.SIGINT and received[-1] - received[0] >= ECHO_SECONDS:
            raise KeyboardInterrupt
        for process in processes:
            with suppress(ProcessLookupError):
                os.kill(process.pid, number)

    with handling(STOP_SIGNALS, pass_on):
        yield


def _serve(order: _Order, placement: Placement, pipe: Connection) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.environ.clear()
    os.environ.update(order.environment)
    torch.set_num_threads(order.threads)
    tune_process()
    log_to_stderr(order.log_level)
    try:
        with joined(placement, order.processes):
            for module in order.modules:
                importlib.import_module(module)
            result = pickle.loads(order.function)()
            sys.stdout.flush()
        report = _Report(time.monotonic(), None, result if order.wants_result else None)
    except BaseException as error:
        report = _Report(time.monotonic(), _portable(error, f"In rank {placement.rank}:\n{traceback.format_exc()}"))
    # Sent before this process closes its connections, so the errors that this causes in the others come later.
    pipe.send_bytes(pickle.dumps(report))


def _portable(error: BaseException, trace: str) -> BaseException:
    error.add_note(trace)
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(trace)


def _exit_with_parent() -> None:
    parent: Any = multiprocessing.parent_process()
    parent.join()
    os._exit(1)
