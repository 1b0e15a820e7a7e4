"""Says what a first config does with each column of its file."""

from collections import Counter

from allentrain.common import JsonDict
from allentrain.data.formats.column_kinds import holds_strings, mean_words, repeats
from allentrain.data.formats.sample import FileSample
from allentrain.data.formats.text_columns import JSON_FORMATS


def notes_on_columns(reader: JsonDict, sample: FileSample) -> list[str]:
    """A line for each. It goes by the reader's keys, such as `text_column`, and so serves a plugin's task too."""
    roles = _roles_by_column(reader)
    names = _names_in(sample) if roles else []
    if not roles.keys() & set(names):
        return []
    noun = "Key" if sample.format in JSON_FORMATS else "Column"
    notes = []
    for name in names:
        shown = name if name.isdecimal() else repr(name)
        notes.append(f"{noun} {shown}: {roles.get(name) or _left_out(name, sample, reader)}.")
    if reader.get("header") is False:
        notes.append("The first row is taken for an example. If it is a header, add --header.")
    return notes


def _roles_by_column(reader: JsonDict) -> dict[str, str]:
    roles = {}
    for key, value in reader.items():
        role, _, kind = key.rpartition("_")
        if kind not in ("column", "columns", "key"):
            continue
        article = "a" if isinstance(value, list) else "the"
        for name in value if isinstance(value, list) else [value]:
            roles[str(name)] = f"{article} {role.replace('_', ' ') or 'part of each example'}"
    return roles


def _names_in(sample: FileSample) -> list[str]:
    if sample.format != "conll":
        return list(dict.fromkeys([*sample.all_names, *sample.columns]))
    widths = Counter(len(cells) for sentence in sample.sentences for _, cells in sentence)
    return [str(number) for width, _ in widths.most_common(1) for number in range(width)]


def _left_out(name: str, sample: FileSample, reader: JsonDict) -> str:
    if sample.format == "conll":
        return "left out"
    values = sample.columns.get(name)
    if values is None:
        return "left out, as it has no name and is empty or an index"
    has_room = reader.keys() & {"text_column", "text_key"} and not any(key.startswith("second_") for key in reader)
    if has_room and holds_strings(values) and mean_words(values) >= 2 and not repeats(values):
        return "left out. To read it as a second text, name it with --second-text-column"
    return "left out"
