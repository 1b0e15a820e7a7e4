"""A vocabulary on disk: a folder with one token a line in `NAMESPACE.txt`, or a `.tar.gz` of such a folder.

A folder with `meta.json` is ours, and escapes backslashes and line ends. One without is AllenNLP's.
"""

import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import quote, unquote

from allentrain.common.checks import DataError
from allentrain.common.file_utils import PathOrUrl, cached_path
from allentrain.common.files.tar import unpack

FORMAT_VERSION = 1
_META_FILE = "meta.json"
_NON_PADDED_FILE = "non_padded_namespaces.txt"
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r"}
_UNESCAPES = {escaped: character for character, escaped in _ESCAPES.items()}


class StoredVocabulary(NamedTuple):
    """The padding token is left out of `tokens`. `special_tokens` has `padding_token` and `oov_token`, if known."""

    tokens: dict[str, list[str]]
    non_padded_namespaces: list[str]
    special_tokens: dict[str, str]
    label_counts: dict[str, dict[str, int]]


def write_vocabulary(stored: StoredVocabulary, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    files = {_file_name(namespace): tokens for namespace, tokens in stored.tokens.items()}
    table = str.maketrans(_ESCAPES)
    for name, lines in {**files, _NON_PADDED_FILE: stored.non_padded_namespaces}.items():
        text = "".join(line.translate(table) + "\n" for line in lines)
        (folder / name).write_bytes(text.encode(errors="surrogatepass"))
    meta = {
        "format_version": FORMAT_VERSION,
        "files": sorted(files),
        "special_tokens": stored.special_tokens,
        "label_counts": stored.label_counts,
    }
    (folder / _META_FILE).write_text(json.dumps(meta, indent=2) + "\n")


def _file_name(namespace: str) -> str:
    name = f"{quote(namespace, safe='')}.txt"
    return name.replace("_", "%5F") if name == _NON_PADDED_FILE else name


def read_vocabulary(path: PathOrUrl) -> StoredVocabulary:
    try:
        files = _read_files(Path(cached_path(path)))
        meta = json.loads(files.get(_META_FILE, b"{}")) or {}
        if meta and meta["format_version"] > FORMAT_VERSION:
            raise DataError("this vocabulary was written by a newer allentrain. Upgrade to read it.", path)
        names = meta["files"] if meta else sorted(name for name in files if name.endswith(".txt"))
        lines = {name: _lines(files[name], escaped=bool(meta)) for name in [*names, _NON_PADDED_FILE]}
    except KeyError as error:
        raise DataError(f"this is not a whole vocabulary: it has no {error}.", path) from None
    except (ValueError, TypeError, OSError, RecursionError) as error:
        raise DataError(f"this is not a vocabulary folder or .tar.gz: {error}", path) from None
    non_padded = lines.pop(_NON_PADDED_FILE)
    tokens = {unquote(name.removesuffix(".txt")): strings for name, strings in lines.items()}
    return StoredVocabulary(tokens, non_padded, meta.get("special_tokens", {}), meta.get("label_counts", {}))


def _read_files(path: Path) -> dict[str, bytes]:
    if path.is_dir():
        if (path / "vocabulary" / _NON_PADDED_FILE).exists():  # As in a run or an archive.
            path = path / "vocabulary"
        return {file.name: file.read_bytes() for file in path.iterdir() if file.is_file()}
    with TemporaryDirectory() as folder:
        return _read_files(unpack(path, Path(folder)))


def _lines(content: bytes, escaped: bool) -> list[str]:
    lines = re.split(r"\r?\n", content.decode(errors="surrogatepass"))
    if not lines[-1]:
        lines.pop()
    if escaped:
        return [_unescaped(line) if "\\" in line else line for line in lines]
    return [line.replace("@@NEWLINE@@", "\n") for line in lines]


def _unescaped(line: str) -> str:
    return re.sub(r"\\[\\nr]", lambda match: _UNESCAPES[match[0]], line)
