"""The one guard of every command that writes: an output replaces no input, no other output, and no part of a model."""

import os
import stat
import sys
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from allentrain.archives.file_names import CONFIG_NAME, META_NAME, WEIGHTS_NAME
from allentrain.common import JsonDict
from allentrain.common.checks import ConfigurationError
from allentrain.common.config.credentials import texts_in
from allentrain.common.file_utils import PathOrUrl
from allentrain.experiments.runs.file_names import is_own, is_run, own_files
from allentrain.experiments.split_names import data_paths

STANDARD_INPUT = "-"
_SWEEP_NAMES = ("sweep.json", "optuna.log", "best_config.json")
_FileId = tuple[int, int] | Path


def check_outputs(
    outputs: Iterable[PathOrUrl | None], inputs: Iterable[Any], *, prints: bool = False, makes_folders: bool = False
) -> None:
    """Refuses, before any work is done, an output that cannot be written or that would cost the user a file.

    An input is a data path, an archive, or `-` for standard input. `files_named_in` gives those of a config.
    With `prints`, a file that standard output is redirected to is one more output.
    """
    files = [Path(output) for output in outputs if output]
    for file in files:
        _check_writable(file, makes_folders)
    # A device or a pipe, such as /dev/null, holds nothing that could be lost.
    files = [file for file in files if file.is_file() or not file.exists()]
    written: dict[_FileId, str] = {}
    if prints and (printed_to := _file_behind(sys.stdout)):
        written[printed_to] = "Standard output"
    for file in files:
        _check_not_of_a_run(file)
        if file.suffix == ".py" and file.exists():
            raise ConfigurationError(f"{file} is a program, and may be a plugin. Choose another output file.")
        if (identity := _identity(file)) in written:
            raise ConfigurationError(f"Two outputs would go to {file}. Give each a file of its own.")
        written[identity] = str(file)
    if not any(isinstance(identity, tuple) for identity in written):  # No output exists yet.
        return
    for source in _input_files(inputs):
        if source in written:
            raise ConfigurationError(f"{written[source]} would overwrite an input. Choose another output file.")


def files_named_in(config: JsonDict) -> list[Any]:
    """Its data paths, and any other text that is a file. One that is a folder, such as `/`, may mean anything."""
    return [*data_paths(config).values(), *(text for _, text in texts_in(config) if os.path.isfile(text))]


def is_redirected_to(file: Path) -> bool:
    """Whether it is where the shell sends this command's standard output or standard error."""
    return _identity(file) in (_file_behind(sys.stdout), _file_behind(sys.stderr))


def _check_writable(file: Path, makes_folders: bool) -> None:
    if file.is_dir() or not (makes_folders or file.parent.is_dir()):
        raise ConfigurationError(f"{file} cannot be written: it is a folder, or its folder does not exist.")


def _check_not_of_a_run(file: Path) -> None:
    """Of any run, archive or sweep, even one that the command does not read."""
    target = file.resolve()
    is_of_a_run = any(
        is_own(folder, target) or target in (folder / META_NAME, folder / WEIGHTS_NAME)
        for folder in filter(is_run, target.parents)
    )
    is_of_a_sweep = target.name in _SWEEP_NAMES and (target.parent / _SWEEP_NAMES[0]).exists()
    if is_of_a_run or is_of_a_sweep or _is_archive(target):
        raise ConfigurationError(f"{file} belongs to a trained model, a run or a sweep. Choose another output file.")


def _is_archive(file: Path) -> bool:
    if not file.is_file() or not tarfile.is_tarfile(file):
        return False
    with suppress(tarfile.TarError, OSError, EOFError), tarfile.open(file) as archive:
        return any(os.path.basename(member.name) == CONFIG_NAME for member in archive)
    return False


def _input_files(inputs: Iterable[Any]) -> Iterator[_FileId | None]:
    for source in inputs:
        if isinstance(source, dict):
            yield from _input_files(source.values())
        elif isinstance(source, list | tuple):
            yield from _input_files(source)
        elif source == STANDARD_INPUT:
            yield _file_behind(sys.stdin)
        else:
            yield from map(_identity, _files_at(source))


def _files_at(source: Any) -> Iterable[Path]:
    """Of a folder with runs, only the runs' own. The others are not read, and may be earlier outputs."""
    is_folder = isinstance(source, str | os.PathLike) and os.path.isdir(source)
    runs = [config.parent for config in Path(source).rglob(CONFIG_NAME)] if is_folder else []
    if any(map(is_run, runs)):
        return [path for run in filter(is_run, runs) for path in own_files(run)]
    from allentrain.common.files.digests import local_files  # Needed only if an output exists already.

    return local_files(source, download=False)


def _identity(file: Path) -> _FileId:
    """The same for all the names of a file, through links or in another case."""
    if not file.exists():
        return file.resolve()
    status = file.stat()
    return status.st_dev, status.st_ino


def _file_behind(stream: IO[Any] | None) -> _FileId | None:
    with suppress(OSError, ValueError):  # A stream may have no descriptor, or be closed.
        if stream is not None and stat.S_ISREG((status := os.fstat(stream.fileno())).st_mode):
            return status.st_dev, status.st_ino
    return None
