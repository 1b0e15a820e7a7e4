"""The catalogue in words."""

import inspect
import json
import textwrap
from typing import Any

from allentrain.common.checks import ConfigurationError, suggest
from allentrain.experiments.catalogue.entries import Catalogue, Entry, Setting, Shape, base_name


def describe(base: str | None = None, name: str | None = None) -> str:
    """The base classes, the names of one of them, or the keys of one name."""
    bases = {base_name(cls): entries for cls, entries in Catalogue().bases.items()}
    if base is None:
        return _table({kind: ", ".join(entry.name or "(its keys)" for entry in bases[kind]) for kind in bases})
    spellings = {kind.replace("_", ""): kind for kind in bases}
    found = spellings.get(base.replace("_", "").lower())
    if found is None:
        raise ConfigurationError(f"There is no kind of component called {base!r}.\n{suggest(base, bases, 'kinds', 60)}")
    entries = {entry.name: entry for entry in bases[found]}
    if name is None and None not in entries:
        return _table({str(entry.name): _summary(entry) for entry in entries.values()})
    if name not in entries:
        raise ConfigurationError(
            f"There is no {found} called {name!r}.\n{suggest(str(name), filter(None, entries), 'names')}"
        )
    keys = _table({key: f"{_setting(setting)}  {setting.meaning}" for key, setting in entries[name].settings.items()})
    return "\n\n".join(filter(None, [entries[name].doc, keys or "It has no keys."]))


def reference() -> str:
    """All of it, as a Markdown page."""
    lines = [
        "# Components",
        "",
        "`allentrain describe --markdown` writes this page, and `describe BASE NAME` shows one entry.",
    ]
    for cls, entries in Catalogue().bases.items():
        lines += ["", f"## {base_name(cls)}"]
        explained: set[str] = set()
        for entry in entries:
            lines += _section(entry, getattr(cls, "default_implementation", None), explained)
    return "\n".join(lines)


def _section(entry: Entry, default_name: str | None, explained: set[str]) -> list[str]:
    """A key that is among those `explained` for an earlier entry is only named."""
    lines = []
    if entry.name:
        lines += ["", f"### `{entry.name}`{' (the default)' if entry.name == default_name else ''}"]
    lines += ["", entry.doc]
    items = {key: f"- `{key}: {_setting(setting)}`. {setting.meaning}" for key, setting in entry.settings.items()}
    if new := [item for item in items.values() if item not in explained]:
        lines += ["", *new]
    if repeated := [f"`{key}`" for key, item in items.items() if item in explained]:
        lines += ["", f"As above: {', '.join(repeated)}."]
    explained.update(new)
    return lines


def _summary(entry: Entry) -> str:
    return " ".join(entry.doc.partition("\n\n")[0].split())


def _setting(setting: Setting) -> str:
    if setting.default is inspect.Parameter.empty:
        return _in_words(setting.shape) + (", required" if setting.is_required else "")
    try:
        return f"{_in_words(setting.shape)} = {json.dumps(setting.default)}"
    except TypeError:  # A component, which is built with its own defaults.
        return f"{_in_words(setting.shape)} = {{}}"


def _in_words(shape: Shape) -> str:
    kind, parts = shape
    if kind == "component":
        return base_name(parts[0])
    inner: list[Any] = list(map(json.dumps if kind == "choice" else _in_words, parts))
    forms = {"array": "[{}, ...]", "tuple": "[{}]", "object": "{{name: {}}}", "union": "{}", "choice": "{}"}
    return forms.get(kind, kind).format((", " if kind == "tuple" else " or ").join(inner))


def _table(rows: dict[str, str]) -> str:
    width = max(map(len, rows), default=0) + 2
    return "\n".join(
        textwrap.fill(f"{name:<{width}}{text}", 120, subsequent_indent=" " * width, break_on_hyphens=False)
        for name, text in rows.items()
    )
