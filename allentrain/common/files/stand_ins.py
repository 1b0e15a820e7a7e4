"""Files that stand in for data which has none, or which can be read only once."""

import hashlib
import os
import shutil
import sys
import tempfile
import weakref
from pathlib import Path
from typing import IO, Any, Self

from allentrain.common.checks import StandIn
from allentrain.common.file_utils import check_not_confined, command_folder, readable_again, write_atomically

STANDARD_INPUT = "-"


class TemporaryFile(StandIn):
    """The path of a file to be written, which is removed once nothing holds the path."""

    @classmethod
    def named(cls, file_name: str, place: str) -> Self:
        folder = tempfile.mkdtemp()
        path = cls(os.path.join(folder, file_name), place)
        weakref.finalize(path, _remove, folder, os.getpid())
        return path


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked worker only borrows it.
        shutil.rmtree(folder, ignore_errors=True)


def saved_pipe(path: str) -> StandIn:
    """A copy of all that it holds. A command makes one, which its processes share."""
    check_not_confined(path)
    name = Path(path).name  # Its suffix may tell the format.
    folder = command_folder()
    if folder is None:
        copy: StandIn = TemporaryFile.named(name, path)
    else:
        folder.mkdir(mode=0o700, exist_ok=True)
        copy = StandIn(str(folder / f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}-{name}"), path)
    if not os.path.exists(copy):
        with write_atomically(copy) as temporary, temporary.open("wb") as target:
            _copy(path, target)
    return copy


def _copy(path: str, target: IO[bytes]) -> None:
    if path == STANDARD_INPUT:
        shutil.copyfileobj(sys.stdin.buffer, target)
        return
    with open(path, "rb") as source:
        shutil.copyfileobj(source, target)


def save_pipes_in(data_path: Any) -> None:
    """Before other processes start, which could not open them, or would each get a part."""
    if isinstance(data_path, dict):
        data_path = list(data_path.values())
    if isinstance(data_path, list):
        for part in data_path:
            save_pipes_in(part)
    else:
        readable_again(data_path)
