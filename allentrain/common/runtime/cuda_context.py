"""Starts the GPU while torch is imported and the data is read, which would otherwise follow one another."""

import ctypes
import sys
import threading
from importlib.util import find_spec
from pathlib import Path


def start_in_background(device: int) -> None:
    """Does nothing without a driver or such a GPU. No fork of this process can use CUDA afterwards."""
    # Whoever has imported torch already, such as a plugin, may have plans of its own for the devices.
    if device >= 0 and "torch" not in sys.modules and _torch_has_cuda():
        threading.Thread(target=_start, args=(device,), name="cuda").start()


def _torch_has_cuda() -> bool:
    spec = find_spec("torch")
    return spec is not None and Path(str(spec.origin)).with_name("lib").joinpath("libtorch_cuda.so").exists()


def _start(number: int) -> None:
    """Through the driver, as torch holds the interpreter's lock meanwhile. torch then finds this primary context.

    Each call gives 0 for success. Any failure is left for torch to meet again and to report.
    """
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return
    device = ctypes.c_int()
    context = ctypes.c_void_p()
    if driver.cuInit(0) == 0 and driver.cuDeviceGet(ctypes.byref(device), number) == 0:
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)
