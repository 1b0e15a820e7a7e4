"""Runs a function on several processes of this machine."""

import multiprocessing
import os
import pickle
import tempfile
import traceback
from collections.abc import Callable
from datetime import timedelta
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

import torch
import torch.distributed as dist

T = TypeVar("T")


def run_on_processes(function: Callable[[], T], nproc: int, *, timeout_seconds: float = 1800) -> list[T]:
    """Calls `function` as each rank of a new group, and gives the results in rank order."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["allentrain.experiments", "torch._dynamo"])
    with tempfile.TemporaryDirectory() as folder:
        processes, pipes, results = [], {}, {}
        try:
            for rank in range(nproc):
                reader, writer = context.Pipe(duplex=False)
                arguments = (function, rank, nproc, folder, timeout_seconds, dict(os.environ), writer)
                processes.append(context.Process(target=_serve, args=arguments))
                processes[-1].start()
                writer.close()
                pipes[reader] = rank
            while pipes:
                ready: Any = wait(list(pipes))[0]
                error, result = pickle.loads(ready.recv_bytes())
                if error:
                    raise error
                results[pipes.pop(ready)] = result
        finally:
            for process in processes:
                process.kill()
                process.join()
    return [results[rank] for rank in range(nproc)]


def _serve(
    function: Callable[[], Any], rank: int, size: int, folder: str, timeout: float, env: Any, pipe: Connection
) -> None:
    os.environ.update(env, GLOO_SOCKET_IFNAME="lo", RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(size))
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", timedelta(seconds=timeout), size, rank)
    try:
        outcome = None, function()
        dist.barrier()
    except BaseException as error:
        error.add_note(f"In rank {rank}:\n{traceback.format_exc()}")
        pipe.send_bytes(pickle.dumps((error, None)))
    else:
        pipe.send_bytes(pickle.dumps(outcome))
