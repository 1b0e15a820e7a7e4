"""Local, compressed and remote files, and writes that a crash cannot tear."""

import hashlib
import json
import lzma
import os
import re
import shutil
import stat
import tempfile
import uuid
import zlib
from collections.abc import Container, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from io import TextIOWrapper
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple
from urllib.parse import urlsplit
from zipfile import BadZipFile, ZipFile, is_zipfile

from allentrain.common import limits
from allentrain.common.checks import ConfigurationError, DataError

PathOrUrl = str | os.PathLike[str]

# In the environment, so that ranks, workers and a sweep's trials belong to the command that started them.
COMMAND_VARIABLE = "ALLENTRAIN_COMMAND_ID"
_OWN_DESCRIPTOR = re.compile(r"-|/dev/stdin|(/dev|/proc/self)/fd/\d+")


class _Confinement(NamedTuple):
    folder: Path
    exceptions: Container[str]


# Not an argument, as it must reach plugins' constructors; not plain state, as other threads are not confined.
_confinement: ContextVar[_Confinement | None] = ContextVar("confinement", default=None)


@contextmanager
def confined_to(folder: Path, exceptions: Container[str] = ()) -> Iterator[None]:
    """Inside this, `cached_path` refuses every other file and URL."""
    token = _confinement.set(_Confinement(folder.resolve(), exceptions))
    try:
        yield
    finally:
        _confinement.reset(token)


def check_not_confined(location: str) -> None:
    confinement = _confinement.get()
    if confinement is None or location in confinement.exceptions:
        return
    if "://" in location or not Path(location).expanduser().resolve().is_relative_to(confinement.folder):
        raise ConfigurationError(
            f"The archive names {location}, but it may read nothing outside itself.\n"
            "If you trust it, give that path yourself, in an override."
        )


@contextmanager
def one_version_of_each_url() -> Iterator[None]:
    """Inside this, a URL's source is asked once. So its content holds still, and its signature may expire."""
    if COMMAND_VARIABLE in os.environ:
        yield
        return
    os.environ[COMMAND_VARIABLE] = uuid.uuid4().hex
    try:
        yield
    finally:
        if folder := command_folder():
            shutil.rmtree(folder, ignore_errors=True)
        os.environ.pop(COMMAND_VARIABLE, None)


def command_folder() -> Path | None:
    """For files that a command's processes share. It is removed when the command ends."""
    command = os.environ.get(COMMAND_VARIABLE)
    return Path(tempfile.gettempdir()) / f"allentrain-{command}" if command else None


def readable_again(data: Any) -> Any:
    """A path as a string and, for a pipe, that of a copy. Any other data is given back as it is."""
    path = os.fspath(data) if isinstance(data, os.PathLike) else data
    if not is_pipe(path):
        return path
    from allentrain.common.files.stand_ins import saved_pipe

    return saved_pipe(path)


def is_pipe(path: Any) -> bool:
    """Also `-`, for standard input, and a name under which another process would find something else."""
    if not isinstance(path, str):
        return False
    try:
        return bool(_OWN_DESCRIPTOR.fullmatch(path)) or stat.S_ISFIFO(os.stat(path).st_mode)
    except (OSError, ValueError):
        return False


def cache_root() -> Path:
    return Path(os.environ.get("ALLENTRAIN_CACHE_ROOT") or Path.home() / ".cache" / "allentrain")


def cached_path(
    url_or_filename: PathOrUrl,
    cache_dir: PathOrUrl | None = None,
    extract_archive: bool = False,
    force_extract: bool = False,
) -> str:
    """The path of a local file that exists, or of an up-to-date copy of a URL.

    With `extract_archive`, a zip or tar file is unpacked into the cache, and `ARCHIVE!MEMBER` names a file in it.
    """
    location = os.fspath(url_or_filename)
    check_not_confined(location)
    if extract_archive:
        member = ""
        if not os.path.exists(location):
            location, _, member = location.partition("!")
        return cached_path(_extracted(cached_path(location, cache_dir), cache_dir, force_extract) / member)
    if "://" not in location:
        path = os.path.expanduser(location)
        if COMMAND_VARIABLE in os.environ:
            path = readable_again(path)
        if not os.path.exists(path):
            raise DataError("no such file.", location)
        return path

    from allentrain.common.files.downloads import download

    return str(download(location, Path(cache_dir or cache_root()).expanduser()))


def _extracted(path: str, cache_dir: PathOrUrl | None, afresh: bool) -> Path:
    import tarfile

    from filelock import FileLock

    if os.path.isdir(path) or not (is_zipfile(path) or tarfile.is_tarfile(path)):
        return Path(path)
    target = Path(cache_dir or cache_root()).expanduser() / f"{file_digest(path)}-extracted"
    with FileLock(f"{target}.lock"):
        if afresh or not target.exists():
            unfinished = target.with_suffix(".partial")
            for folder in (target, unfinished):
                shutil.rmtree(folder, ignore_errors=True)
            options: Any = {"format": "zip"} if is_zipfile(path) else {"format": "tar", "filter": "data"}
            shutil.unpack_archive(path, unfinished, **options)
            unfinished.rename(target)
    return target


@contextmanager
def open_compressed(filename: PathOrUrl, mode: str = "rt", encoding: str = "UTF-8", **kwargs: Any) -> Iterator[IO[Any]]:
    """Opens a local file, through the decompressor that its suffix names (.gz, .bz2, .xz)."""
    from fsspec.core import OpenFile
    from fsspec.implementations.local import LocalFileSystem

    # Not fsspec.open, which would read the brackets and stars of a file name as a pattern.
    with OpenFile(LocalFileSystem(), os.fspath(filename), mode, "infer", encoding, **kwargs) as file:
        yield file


def numbered_lines(path: PathOrUrl, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """Yields the lines of a file or URL, counted from 1."""
    with open_text(path, encoding) as file:
        yield from lines_of(file, path)


@contextmanager
def open_text(path: PathOrUrl, encoding: str = "utf-8") -> Iterator[IO[str]]:
    """Bad bytes pass through as surrogates, for `check_decoded` to find: one bad line then does not end the reading."""
    try:
        with _open_text(path, encoding=encoding, errors="surrogateescape") as file:
            yield file
    except (OSError, EOFError, UnicodeError, LookupError, zlib.error, lzma.LZMAError, BadZipFile) as error:
        raise DataError(f"cannot be read: {error}.", path) from error


def lines_of(file: IO[str], path: PathOrUrl) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(partial(file.readline, limits.MAX_LINE_LENGTH + 1), ""), 1):
        if len(line) > limits.MAX_LINE_LENGTH:
            raise DataError(f"a line may have at most {limits.MAX_LINE_LENGTH:,} characters.", path, number)
        yield number, line.removeprefix("\ufeff")


@contextmanager
def _open_text(path: PathOrUrl, **decoding: Any) -> Iterator[IO[str]]:
    """Also opens one file of a zip archive, written `(glove.6B.zip)#glove.6B.50d.txt`."""
    location, member = split_zip_member(path)
    local = cached_path(location)
    if member is None and not local.endswith(".zip"):
        with open_compressed(local, **decoding) as file:
            yield file
        return
    with ZipFile(local) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if member not in names and (member or len(names) != 1):
            raise DataError(f"name one of its files, as ({location})#FILE. It holds: {', '.join(names)}.", path)
        with TextIOWrapper(archive.open(member or names[0]), **decoding) as file:
            yield file


def text_lines_from_file(filename: PathOrUrl, strip_lines: bool = True) -> Iterator[str]:
    for number, line in numbered_lines(filename):
        yield check_decoded(line.strip() if strip_lines else line, number)


def json_lines_from_file(filename: PathOrUrl) -> Iterator[Any]:
    return map(json.loads, filter(None, text_lines_from_file(filename)))


def read_set_from_file(filename: PathOrUrl) -> set[str]:
    return {line.rstrip() for line in text_lines_from_file(filename, strip_lines=False)}


def suffixes_of(path: PathOrUrl) -> set[str]:
    """In lower case, and without a URL's query."""
    name = os.fspath(path)
    return set(Path((urlsplit(name).path if "://" in name else name).lower()).suffixes)


def is_gzip(path: PathOrUrl) -> bool:
    """By its first bytes, as a URL or its cached copy may have any name."""
    with open(path, "rb") as file:
        return file.read(2) == b"\x1f\x8b"


def get_file_extension(path: PathOrUrl, dot: bool = True, lower: bool = True) -> str:
    suffix = PurePosixPath(path).suffix
    if not dot:
        suffix = suffix.removeprefix(".")
    return suffix.lower() if lower else suffix


def read_json_object(path: PathOrUrl) -> dict[str, Any]:
    try:
        if os.path.getsize(path) > limits.MAX_JSON_BYTES:
            raise ValueError(f"it has more than {limits.MAX_JSON_BYTES:,} bytes")
        value = {**json.loads(Path(path).read_bytes())}
        if limits.is_nested_too_deeply(value):
            raise ValueError(f"it is nested more than {limits.MAX_NESTING} deep")
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise DataError(f"this file is missing or damaged: {getattr(error, 'strerror', error)}.", path) from None
    return value


def split_zip_member(path: PathOrUrl) -> tuple[str, str | None]:
    match = re.fullmatch(r"\((.+)\)#(.+)", os.fspath(path))
    return (match[1], match[2]) if match else (os.fspath(path), None)


def check_decoded(text: str, line: int | None = None) -> str:
    """Returns text from `numbered_lines`, unless it holds a byte that did not decode."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        byte = ord(text[error.start]) & 0xFF
        raise DataError(
            f"byte 0x{byte:02x} is not valid in this encoding. Save the file as UTF-8, or set the `encoding` key "
            'or --encoding (for example to "cp1252" or "utf-16").',
            line=line,
        ) from None
    return text


@contextmanager
def write_atomically(path: PathOrUrl) -> Iterator[Path]:
    """Gives a temporary path, whose content takes the place of `path` once it is whole and on disk."""
    target = Path(path)
    if target.exists() and not target.is_file():  # A pipe or a device must not be replaced.
        yield target
        return
    target = target.resolve()
    temporary = target.with_name(f".{target.name}.partial")
    try:
        yield temporary
        sync(temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Waits until a file's content, or a folder's list of names, is on disk."""
    opens_folders = hasattr(os, "O_DIRECTORY")  # Windows does not, and syncs only a file that is open for writing.
    if path.is_dir() and not opens_folders:
        return
    descriptor = os.open(path, os.O_RDONLY if opens_folders else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def file_digest(path: PathOrUrl) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
