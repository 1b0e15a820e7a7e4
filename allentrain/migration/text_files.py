"""Reviews configs, scripts and notebooks. They are never rewritten."""

import re
from collections.abc import Callable, Iterator

from allentrain.common.config.omitted_features import why_left_out
from allentrain.migration.finding import Note
from allentrain.migration.names import OLD_KEYS, is_old, new_path

_KEY = re.compile(r"""(?<![\w.])["']?(\w+)["']?\s*\+?:""")
_TYPE = re.compile(r"""\btype["']?\s*:\s*["']([\w.-]+)["']""")
_COMMENT_OR_STRING = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|//[^\n]*|#[^\n]*|/\*.*?\*/""", re.DOTALL)


def review_config(text: str) -> Iterator[Note]:
    code = _COMMENT_OR_STRING.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    for number, line in enumerate(code.split("\n"), 1):
        yield from (
            (number, f"The key {key} is gone. {OLD_KEYS[key]}") for key in _KEY.findall(line) if key in OLD_KEYS
        )
        for name in _TYPE.findall(line):
            if is_old(name) and (path := new_path(name)):
                yield number, f"Write the type {name} as {path}."
            elif why := why_left_out(name) or (is_old(name) and "It has no counterpart."):
                yield number, f"The type {name} cannot be ported. {why}"


def review_json(text: str) -> Iterator[Note]:
    """Most JSON files are data."""
    return review_config(text if '"dataset_reader"' in text or '"trainer"' in text else "")


def _lines_with(pattern: str, message: str) -> Callable[[str], Iterator[Note]]:
    return lambda text: (
        (number, message) for number, line in enumerate(text.split("\n"), 1) if re.search(pattern, line)
    )


_commands = _lines_with(r"^[^#]*(?<![\w./-])allennlp\s+[a-z]", "The command is now allentrain, with the same flags.")
_requirements = _lines_with(r"""^\s*["']?allennlp\b""", "Depend on allentrain instead.")
REVIEWS: dict[str, Callable[[str], Iterator[Note]]] = {
    ".jsonnet": review_config,
    ".libsonnet": review_config,
    ".json": review_json,
    ".ipynb": _lines_with(r"(from|import) allennlp", "Notebooks are not ported. Export the code, and migrate that."),
    **dict.fromkeys([".sh", ".sbatch", "Makefile"], _commands),
    **dict.fromkeys(["requirements.txt", "pyproject.toml", "setup.cfg"], _requirements),
}
