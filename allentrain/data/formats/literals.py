"""Lists and dicts in a table's cells, as JSON, Python, NumPy, R and databases print them."""

import ast
import csv
import json
import re
from typing import Any

from allentrain.common.checks import DataError

_PART = re.compile(
    r"""(?P<text>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
    | (?P<ignored>[\s,:)]+ | (?:array|np\.\w+)\( | dtype=(?:'[^']*'|\w+))
    | (?P<bracket>[\[\]{}])
    | (?P<word>[^\s,:'"\[\]{}()]+)
    | (?P<other>.)""",
    re.VERBOSE,
)
_WHOLE_NUMBER = re.compile(r"(-?\d{1,18})(\.0*)?")
_CLOSING = {"[": "]", "{": "}"}

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_QUOTED_ITEMS = re.compile(rf"(?:(?:{_QUOTED}|np\.\w+\((?:{_QUOTED}|\d+(?:\.0)?)\))[\s,]*+)++")
_KEYED_SWITCHES = re.compile(rf"(?:{_QUOTED}\s*:\s*[01](?:\.0)?[\s,]*+)++")
_NUMBERS = re.compile(r"[\d.\s]+")
_NUMBERS_WITH_COMMAS = re.compile(r"\d+,[\d,\s]*")
_ARRAY = re.compile(r"array\((\[.*\])(?:,\s*dtype=\S+)?\)", re.DOTALL)
_ANGLED_ITEMS = re.compile(r"(?:<[^<>\s]+>){2,}+")
_SHORTENED = "NumPy shortened this list with ... when it was saved. Save the data as JSON lines or Parquet."
_EMPTY_LISTS = ("()", "set()", "character(0)", "integer(0)")


def is_literal(value: Any) -> bool:
    text = value.strip() if isinstance(value, str) else ""
    return text[:1] + text[-1:] in ("[]", "{}")


def printed_items(text: str) -> list[Any] | dict[str, Any] | None:
    """Of a flat list, tuple or set, whose items need no quotation marks, or a dict of 0 and 1. Otherwise `None`."""
    text = text.strip()
    if text in _EMPTY_LISTS:
        return []
    if _ANGLED_ITEMS.fullmatch(text):  # Stack Exchange's tags.
        return re.findall("<[^>]+>", text)
    if array := _ARRAY.fullmatch(text):
        text = array[1]
    if text.startswith("c("):  # R's vector.
        text = text[1:]
    brackets, inside = text[:1] + text[-1:], text[1:-1].strip()
    if brackets not in ("[]", "()", "{}"):
        return None
    if _QUOTED_ITEMS.fullmatch(inside):
        return list(read_literal(f"[{inside}]"))
    if brackets == "{}" and _KEYED_SWITCHES.fullmatch(inside):
        return dict(read_literal(text))
    if brackets == "()" and not _NUMBERS_WITH_COMMAS.fullmatch(inside):
        return None
    if set(inside) & set("[]{}") or (brackets == "{}" and ":" in inside):
        return None
    return _bare_items(inside)


def _bare_items(inside: str) -> list[str]:
    """A database quotes only those that need it."""
    if _NUMBERS.fullmatch(inside):
        items = inside.split()
    else:
        items = next(csv.reader([" ".join(inside.splitlines())], skipinitialspace=True))
    if "..." in items:
        raise DataError(_SHORTENED)
    return [item.strip() for item in items if item.strip()]


def read_literal(text: str) -> Any:
    """NumPy prints no commas, so that Python itself would read `['a' 'b']` as `['ab']`."""
    outer: list[tuple[str, list[Any]]] = []
    items: list[Any] = []
    for part in _PART.finditer(text):
        if part["text"]:
            items.append(_unquoted(part[0]))
        elif part["word"]:
            items.append(_bare(part[0]))
        elif part[0] in _CLOSING:
            outer.append((_CLOSING[part[0]], items))
            items = []
        elif outer and part[0] == outer[-1][0]:
            value = items if part[0] == "]" else _as_dict(items, text)
            _, items = outer.pop()
            items.append(value)
        elif not part["ignored"]:
            raise _broken(text)
    if outer or len(items) != 1:
        raise _broken(text)
    return items[0]


def _as_dict(items: list[Any], text: str) -> dict[str, Any]:
    if len(items) % 2 or not all(isinstance(key, str) for key in items[::2]):
        raise _broken(text)
    return dict(zip(items[::2], items[1::2], strict=True))


def _bare(word: str) -> Any:
    if word == "...":
        raise DataError(_SHORTENED)
    if number := _WHOLE_NUMBER.fullmatch(word):
        return int(number[1])
    if word in ("None", "null", "nan"):
        return None
    raise DataError(f"{word[:40]!r} needs quotation marks in a list.")


def _unquoted(item: str) -> str:
    if "\\" not in item:
        return item[1:-1]
    for read in (json.loads, ast.literal_eval):
        try:
            return str(read(item)).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        except (ValueError, SyntaxError):
            continue
    raise DataError(f"{item[:40]} has a broken escape.")


def _broken(text: str) -> DataError:
    return DataError(f"{text[:40]!r} is not a whole list or dict.")
