"""Makes a reader's instances in other processes, in the order that one process would."""

import multiprocessing
import random
import traceback
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import cycle, islice
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import torch

from allentrain.common.checks import AllentrainError, ConfigurationError
from allentrain.common.runtime.cores import usable_cores
from allentrain.common.util import lazy_groups_of
from allentrain.data.data_loaders.reader_pickling import SharedParts
from allentrain.data.dataset_readers import DatasetReader, ShareReader
from allentrain.data.instance import Instance
from allentrain.nn.randomness import random_state

CHUNK_SIZE = 256


class WorkerError(AllentrainError):
    """Has the traceback of what a reader raised in a worker."""


class _Share(NamedTuple):
    """One worker's part of the data: of every `num_workers` chunks, the one with its `number`."""

    reader: DatasetReader
    data_path: Any
    number: int
    num_workers: int
    random_state: Any

    def chunks(self) -> Iterator[list[Instance]]:
        random.setstate(self.random_state)  # Python seeds its generator anew in a forked process.
        all_chunks = lazy_groups_of(self.reader.deferred(self.data_path), CHUNK_SIZE)
        for records in islice(all_chunks, self.number, None, self.num_workers):
            before = random_state()
            chunk = [make() for make in records]
            if self.num_workers > 1 and random_state() != before:
                raise ConfigurationError("The reader draws random numbers, so set num_workers to at most 1.")
            yield chunk


def read_in_workers(reader: DatasetReader, data_path: Any, num_workers: int) -> Iterator[Instance]:
    """Each worker passes over all the records, and parses every so many chunks of them.

    A reader that does all of its work in `_read` gets one worker, as more would only repeat that work.
    Where processes cannot be forked, as on Windows, this one reads alone.
    """
    if "fork" not in multiprocessing.get_all_start_methods():
        yield from reader.read(data_path)
        return
    if isinstance(reader, ShareReader):  # Only parsed instances can tell which side they are on.
        for part in reader.separate_parts(data_path):
            yield from reader.select(read_in_workers(reader.reader, part, num_workers), part)
        return
    puts_off_parsing = type(reader).deferred is not DatasetReader.deferred
    yield from _read_in_forks(reader, data_path, min(num_workers, 4 * usable_cores()) if puts_off_parsing else 1)


def _read_in_forks(reader: DatasetReader, data_path: Any, num_workers: int) -> Iterator[Instance]:
    context = multiprocessing.get_context("fork")
    parts = SharedParts(reader)
    pipes: list[Connection] = []
    with ExitStack() as stack:
        for number in range(num_workers):
            receiver, sender = context.Pipe(duplex=False)
            pipes.append(stack.enter_context(receiver))
            share = _Share(reader, data_path, number, num_workers, random.getstate())
            worker = context.Process(target=_work, args=(sender, pipes, parts, share), daemon=True)
            worker.start()
            stack.callback(worker.join)
            stack.callback(worker.kill)
            sender.close()
        for pipe in cycle(pipes):
            try:
                chunk = parts.loads(pipe.recv_bytes())
            except EOFError:
                raise WorkerError("A worker that was reading the data died, perhaps for lack of memory.") from None
            if isinstance(chunk, Exception):
                raise chunk
            if not chunk:
                return
            yield from chunk


def _work(sender: Connection, receivers: list[Connection], parts: SharedParts, share: _Share) -> None:
    for receiver in receivers:  # So that sending fails, and the worker ends, if the loader is killed.
        receiver.close()
    torch.set_num_threads(1)  # The thread pool does not survive a fork.
    try:
        for chunk in share.chunks():
            sender.send_bytes(parts.dumps(chunk))
        sender.send_bytes(parts.dumps([]))
    except BrokenPipeError:
        pass
    except Exception as error:
        failure = error if isinstance(error, AllentrainError) else WorkerError(traceback.format_exc())
        sender.send_bytes(parts.dumps(failure))
