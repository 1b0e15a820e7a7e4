"""Settings for the whole process, which the command line may make and an import may not."""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_LARGEST_MMAP_THRESHOLD = 32 * 2**20


def tune_process() -> None:
    # Importing torch and reading data make millions of objects that live on; frequent collections only walk them.
    gc.set_threshold(50_000, 20, 100)
    if platform.system() == "Linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        # glibc hands large blocks back at once, so every step would fault its tensors' pages in again.
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_MMAP_THRESHOLD)
        libc.mallopt(_M_TRIM_THRESHOLD, 8 * _LARGEST_MMAP_THRESHOLD)
