"""Works out the changes to a project's files, and makes them."""

import difflib
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from allentrain.common.file_utils import PathOrUrl, cached_path, write_atomically
from allentrain.common.plugins import LOCAL_PLUGINS_FILE
from allentrain.common.runtime.extras import import_extra
from allentrain.migration import text_files
from allentrain.migration.finding import Finding, Note
from allentrain.migration.names import is_old

OLD_PLUGINS_FILE = ".allennlp_plugins"
MAX_CONFIG_BYTES = 2**20
_NOT_THE_PROJECT = ("site-packages", "node_modules", "__pycache__")


class Change(NamedTuple):
    file: Path
    before: bytes
    after: bytes

    def diff(self) -> str:
        before = self.before.decode(errors="replace").splitlines()
        after = self.after.decode(errors="replace").splitlines()
        return "\n".join(difflib.unified_diff(before, after, str(self.file), str(self.file), lineterm=""))


@dataclass
class Migration:
    changes: list[Change] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def apply(self) -> None:
        for change in self.changes:
            with write_atomically(change.file) as temporary:
                temporary.write_bytes(change.after)
                if change.file.exists():
                    shutil.copymode(change.file, temporary)


def plan_migration(path: PathOrUrl) -> Migration:
    """For a file, or for every file under a folder but those of environments. Nothing is written until `apply`."""
    import_extra("libcst", "migrate")
    migration = Migration()
    for file in _files(Path(cached_path(path))):
        change, notes = _port(file)
        if change and change.after != change.before:
            migration.changes.append(change)
        migration.findings += [Finding(file, *note) for note in sorted(set(notes))]
    return migration


def _port(file: Path) -> tuple[Change | None, list[Note]]:
    from allentrain.migration.source import port_source  # It needs the extra.

    if file.name == OLD_PLUGINS_FILE:
        return _carry_plugins(file), []
    if file.suffix in (".py", ".pyi"):
        before = file.read_bytes()
        if not re.search(b"allen(nlp|train)", before):
            return None, []
        after, notes = port_source(before)
        return Change(file, before, after), notes
    review = text_files.REVIEWS.get(file.suffix) or text_files.REVIEWS.get(file.name)
    if review is None or (file.suffix == ".json" and file.stat().st_size > MAX_CONFIG_BYTES):
        return None, []
    return None, list(review(file.read_text(encoding="utf-8", errors="replace")))


def _carry_plugins(old: Path) -> Change:
    new = old.with_name(LOCAL_PLUGINS_FILE)
    before = new.read_bytes() if new.exists() else b""
    known = before.decode("utf-8-sig").split()
    names = old.read_text(encoding="utf-8-sig").split()
    missing = "".join(f"{name}\n" for name in names if name not in known and not is_old(name)).encode()
    if missing and before and not before.endswith(b"\n"):
        missing = b"\n" + missing
    return Change(new, before, before + missing)


def _files(root: Path) -> Iterator[Path]:
    if root.is_file():
        yield root
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if _is_own(Path(folder, name)))
        paths = (Path(folder, name) for name in sorted(names))
        yield from (file for file in paths if file.is_file() and not file.is_symlink())


def _is_own(folder: Path) -> bool:
    is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
    return not (is_environment or folder.name.startswith(".") or folder.name in _NOT_THE_PROJECT)
