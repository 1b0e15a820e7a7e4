"""Settings for the whole process, which a program may make and an import may not."""

import atexit
import ctypes
import gc
import io
import os
import platform
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

REQUEUE_SIGNAL: signal.Signals | None = getattr(signal, "SIGUSR1", None)
"""SLURM's warning of the time limit. Windows has no such signal."""
STOP_SIGNALS = tuple(filter(None, (signal.SIGINT, signal.SIGTERM, REQUEUE_SIGNAL)))
# `timeout` and other wrappers pass on a signal that the whole process group has had, so it arrives twice.
ECHO_SECONDS = 0.5

_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


def open_closed_streams() -> None:
    """After `>&-`, what is printed goes nowhere. Else the next file that is opened would take the stream's place."""
    for descriptor, name in enumerate(["stdin", "stdout", "stderr"]):
        if getattr(sys, name) is None:
            os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            os.set_inheritable(descriptor, True)
            stream = open(descriptor, "w" if descriptor else "r", errors="backslashreplace", closefd=False)  # noqa: SIM115
            setattr(sys, name, stream)


def tune_process() -> None:
    # Importing torch and reading data make millions of objects that live on; frequent collections only walk them.
    gc.set_threshold(50_000, 20, 100)
    atexit.register(gc.freeze)  # Nor need they be walked as the interpreter ends.
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        # Windows would write a file or a pipe in its code page, which has few of the world's letters.
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if platform.system() != "Linux":
        return
    libc = ctypes.CDLL(None)
    if hasattr(libc, "mallopt"):
        # glibc hands large blocks back at once, so every step would fault its tensors' pages in again.
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


@contextmanager
def handling(signals: Iterable[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Python lets only the main thread handle signals, so in any other this does nothing."""
    is_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in signals if is_main}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)
