"""The errors that are shown without a traceback, and helpers that word them."""

import os
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from os import PathLike
from typing import Any, Self

from allentrain.common.config.credentials import redact

IN_MEMORY = "the data in memory"


class AllentrainError(Exception):
    """A failure whose message says all that the user needs."""

    exit_status = 1

    def __str__(self) -> str:
        return redact(super().__str__())

    def __reduce__(self) -> tuple[Any, ...]:
        # So that it can reach another process, whatever a subclass's constructor takes.
        return Exception.__new__, (type(self), *self.args), vars(self)


class ConfigurationError(AllentrainError):
    """A mistake in a config or a command line. `path` is the config key at fault, if the message names it."""

    exit_status = 2

    def __init__(self, message: str, *, path: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.path = path


class RowNumber(int):
    """Stands for the line in data that has none, such as a workbook."""

    __slots__ = ()


class StandIn(str):
    """The path of a copy of some data. An error names the data's own `place`."""

    place: str

    def __new__(cls, path: str, place: str = "") -> Self:
        stand_in = super().__new__(cls, path)
        stand_in.place = place
        return stand_in


def is_in_memory(data: Any) -> bool:
    """Whether it is rows, a DataFrame or the like, and not a path or a list or object of paths."""
    if isinstance(data, list | tuple):
        return any(isinstance(row, Mapping | list | tuple) for row in data[:1])
    return isinstance(data, Iterable) and not isinstance(data, str | Mapping)


def place_of(data: Any) -> Any:
    """What an error calls the data."""
    if isinstance(data, str):
        return getattr(data, "place", data)
    are_texts = isinstance(data, list | tuple) and not any(map(_is_like_a_path, data[:1]))
    return IN_MEMORY if are_texts or is_in_memory(data) else data


def _is_like_a_path(value: Any) -> bool:
    return isinstance(value, PathLike) or "/" in str(value) or os.path.exists(str(value))


class DataError(AllentrainError):
    """A mistake in an input file. Whoever knows the file or the line adds it with `at`."""

    exit_status = 2

    def __init__(self, cause: str, file: str | PathLike[str] | None = None, line: int | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.file = place_of(file)
        self.line = line

    def at(self, file: str | PathLike[str] | None, line: int | None = None) -> "DataError":
        self.file = self.file or place_of(file)
        self.line = self.line or line
        return self

    def __str__(self) -> str:
        unit = "row" if isinstance(self.line, RowNumber) else "line"
        place = ", ".join(str(part) for part in (self.file, self.line and f"{unit} {self.line}") if part)
        return redact(f"{place}: {self.cause}" if place else self.cause)


def suggest(wrong: str, valid: Iterable[str], noun: str = "choices", most: int = 40) -> str:
    """Words the nearest valid spelling, followed by the valid ones."""
    names = sorted(valid)
    if not names:
        return f"There are no {noun}."
    by_lowercase = {name.lower(): name for name in names}
    nearest = get_close_matches(wrong.lower(), by_lowercase, cutoff=0.5)
    nearest.sort(key=lambda name: sorted(name) != sorted(wrong.lower()))  # difflib underrates two swapped letters.
    guess = f"Did you mean {by_lowercase[nearest[0]]}? " if nearest else ""
    ending = ", ..." if len(names) > most else "."
    return f"{guess}The {noun} are: {', '.join(names[:most])}{ending}"


def check_dimensions_match(dimension_1: int, dimension_2: int, dim_1_name: str, dim_2_name: str) -> None:
    if dimension_1 != dimension_2:
        raise ConfigurationError(f"{dim_1_name} is {dimension_1} but {dim_2_name} is {dimension_2}; they must match.")


def check_positive(**values: Any) -> None:
    """Refuses any of the named values that is set but not above zero."""
    for name, value in values.items():
        if value is not None and not value > 0:
            raise ConfigurationError(f"{name} must be above 0, not {value}.")
