"""Runs the program for each JSON list of arguments, with what Windows lacks hidden and what it forbids refused.

Libraries choose their own ways by the platform's name, so they are imported first, and keep the hidden modules.
"""

import asyncio  # noqa: F401
import builtins
import ctypes
import fcntl
import json
import multiprocessing
import os
import signal
import stat
import sys
from contextlib import suppress
from pathlib import Path

COMMANDS = list(map(json.loads, sys.argv[1:]))
if COMMANDS != [["--help"]]:
    import filelock  # noqa: F401
    import torch._dynamo  # noqa: F401


MODULES = {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"}
NAMES = {
    signal: "SIGALRM SIGCHLD SIGCONT SIGHUP SIGKILL SIGPIPE SIGQUIT SIGSTOP SIGUSR1 SIGUSR2 alarm pthread_sigmask",
    os: "O_DIRECTORY fdatasync fork getloadavg getpgid killpg mkfifo nice sched_getaffinity setsid sysconf statvfs",
}
os.process_cpu_count = os.cpu_count  # As Python sets it where there is no sched_getaffinity.
real_import, real_open, real_fsync, real_library = builtins.__import__, os.open, os.fsync, ctypes.CDLL


def is_ours(module_globals):
    return (module_globals or {}).get("__name__", "").startswith("allentrain")


def import_without_posix(name, module_globals=None, *rest, **named):
    if name in MODULES and is_ours(module_globals):
        raise ModuleNotFoundError(name)
    return real_import(name, module_globals, *rest, **named)


def open_no_folder(path, *rest, **named):
    if is_ours(sys._getframe(1).f_globals) and os.path.isdir(path):
        raise PermissionError(f"the folder {path} cannot be opened")
    return real_open(path, *rest, **named)


def sync_only_writable(descriptor):
    is_read_only = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
    if is_read_only or stat.S_ISDIR(os.fstat(descriptor).st_mode):
        raise OSError("only a file that is open for writing can be synced")
    real_fsync(descriptor)


def library_without_glibc(name, *rest, **named):
    return object() if name is None and is_ours(sys._getframe(1).f_globals) else real_library(name, *rest, **named)


def files_in_use():
    """Those that are open, or mapped into memory."""
    files = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_bytes().splitlines()}
    for descriptor in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            if stat.S_ISREG(os.fstat(int(descriptor)).st_mode):
                files.add(os.fsencode(os.readlink(f"/proc/self/fd/{descriptor}")))
    return set(map(os.fsdecode, files))


def refuse_as_windows_does(event, arguments):
    if event == "open" and str(arguments[0]).startswith(("/proc/", "/sys/")):
        frame = sys._getframe(1)
        while frame.f_globals["__name__"].startswith("pathlib"):
            frame = frame.f_back
        if is_ours(frame.f_globals):
            raise FileNotFoundError(arguments[0])
    if event not in ("os.rename", "os.remove", "shutil.rmtree"):
        return
    for path in arguments[: 2 if event == "os.rename" else 1]:
        target = os.path.realpath(path)
        for file in files_in_use():
            # filelock removes its file while it holds it only on POSIX.
            if (file + "/").startswith(target + "/") and not target.endswith(".lock"):
                raise PermissionError(f"{event}: {file} is in use")


for module, names in NAMES.items():
    for name in names.split():
        delattr(module, name)
builtins.__import__, ctypes.CDLL = import_without_posix, library_without_glibc
os.open, os.fsync = open_no_folder, sync_only_writable
multiprocessing.get_all_start_methods = lambda: ["spawn"]
sys.addaudithook(refuse_as_windows_does)

from allentrain.commands.cli import run  # noqa: E402

for arguments in COMMANDS:
    sys.argv[1:] = arguments
    run()
