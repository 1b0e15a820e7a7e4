"""Keeps a dataset on disk, so that later runs need not read and tokenize it.

It is kept as it is before indexing, which takes one lookup for each distinct word. So it serves any vocabulary.
"""

import hashlib
import json
import logging
import mmap
import pickle
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from allentrain.common.checks import ConfigurationError
from allentrain.common.file_utils import PathOrUrl, file_digest, write_atomically
from allentrain.common.files.digests import with_checksums
from allentrain.data.data_loaders.reader_pickling import SharedParts, is_opened, parts_of
from allentrain.nn.randomness import random_state

logger = logging.getLogger(__name__)

_ALIGNMENT = 64
_FOOTER_BYTES = 8


def cached(folder: PathOrUrl, reader: Any, data_path: Any, make: Callable[[], Any]) -> Any:
    """What `make` gives. Its arrays are mapped from the file, so all the processes that use it share their memory."""
    description = [with_checksums(data_path), *map(_describe, parts_of(reader))]
    path = Path(folder).expanduser() / hashlib.sha256(json.dumps(description).encode()).hexdigest()
    parts = SharedParts(reader)
    with FileLock(path.with_suffix(".lock")):
        try:
            return _read(path, parts)
        except FileNotFoundError:
            pass
        except (ValueError, EOFError, pickle.UnpicklingError):
            logger.warning("The cached data in %s is damaged, so it is made again.", path)
        before = random_state()
        value = make()
        if random_state() != before:
            raise ConfigurationError("The reader draws random numbers, so its data cannot be cached.")
        _write(path, parts, value)
        return _read(path, parts)


def _write(path: Path, parts: SharedParts, value: Any) -> None:
    """The pickle and its arrays, then a JSON list of where each stands, and then that list's length."""
    arrays: list[pickle.PickleBuffer] = []
    pickled = parts.dumps(value, buffer_callback=arrays.append)
    places = []
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        for block in (memoryview(pickled), *(array.raw() for array in arrays)):
            start = file.tell()
            file.write(block)
            places.append((start, file.tell()))
            file.write(bytes(-file.tell() % _ALIGNMENT))
        listing = json.dumps(places).encode()
        file.write(listing)
        file.write(len(listing).to_bytes(_FOOTER_BYTES))


def _read(path: Path, parts: SharedParts) -> Any:
    with path.open("rb") as file:
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    listing_size = int.from_bytes(content[-_FOOTER_BYTES:])
    places = json.loads(bytes(content[-_FOOTER_BYTES - listing_size : -_FOOTER_BYTES]))
    pickled, *arrays = (content[start:end] for start, end in places)
    return parts.loads(bytes(pickled), buffers=arrays)


def _describe(part: Any) -> str:
    """Changes with a reader's settings, its code, and the files that it names."""
    if is_opened(part) or isinstance(part, dict | list | tuple | set | frozenset):
        packages = sorted({base.__module__.partition(".")[0] for base in type(part).__mro__} - sys.stdlib_module_names)
        size = len(vars(part) if is_opened(part) else part)
        return repr([type(part).__qualname__, size, *map(_code_digest, packages)])
    if isinstance(part, str | Path):
        names_a_file = len(str(part)) < 255 and Path(part).is_file()
        return repr(part) + file_digest(part) if names_a_file else repr(part)
    if hasattr(part, "backend_tokenizer"):
        return hashlib.sha256(part.backend_tokenizer.to_str().encode()).hexdigest()
    if hasattr(part, "pipe_names"):  # One of spaCy's pipelines.
        return repr([part.meta.get(key) for key in ("lang", "name", "version", "spacy_version")] + part.pipe_names)
    if hasattr(part, "__self__"):  # A method, of an object that is described by itself.
        return part.__qualname__
    try:
        return hashlib.sha256(pickle.dumps(part)).hexdigest()
    except (pickle.PicklingError, TypeError, AttributeError):
        raise ConfigurationError(
            f"The reader holds a {type(part).__name__}, whose changes the cache could not see. Remove cache_directory."
        ) from None


@cache
def _code_digest(package: str) -> str:
    return hashlib.sha256("".join(map(file_digest, _sources(sys.modules[package]))).encode()).hexdigest()


def _sources(module: Any) -> list[Path]:
    if hasattr(module, "__path__"):
        return [file for folder in module.__path__ for file in sorted(Path(folder).rglob("*.py"))]
    if hasattr(module, "__file__"):
        return [Path(module.__file__)]
    raise ConfigurationError("A reader that is in no file cannot be cached, as changes to its code could not be seen.")
