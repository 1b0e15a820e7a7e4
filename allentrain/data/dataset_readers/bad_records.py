"""Lists a file's bad records together."""

import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from allentrain.common.checks import DataError, place_of
from allentrain.data.formats.records import without_blanks

logger = logging.getLogger(__name__)

PLACES_SHOWN = 10
RECORDS_LOOKED_AT = 1_000_000
"""After the first bad one, so that a huge file is still refused soon."""


class NotSkippable(DataError):
    """A fault that shows in one record, but may be another's or the whole file's."""


class BadRecords:
    def __init__(self) -> None:
        self.count = 0
        self._first: list[DataError] = []

    def add(self, error: DataError) -> None:
        self.count += 1
        if len(self._first) < PLACES_SHOWN:
            self._first.append(error)

    def refusal(self, is_complete: bool) -> DataError:
        """It has the place of the first, and starts with its cause."""
        first = self._first[0]
        if self.count == 1 and is_complete:
            way_on = "Correct it, or set the reader's skip_bad_records to true to leave it out."
        else:
            way_on = (
                f"{'' if is_complete else 'At least '}{self.count:,} records are bad. "
                "Correct them, or set the reader's skip_bad_records to true to leave them out."
            )
        return DataError("\n".join([first.cause, *self._places(1), way_on]), first.file, first.line)

    def summary(self) -> str:
        return "\n".join([f"bad records skipped: {self.count:,}.", *self._places(0)])

    def _places(self, start: int) -> list[str]:
        lines = []
        for number, error in enumerate(self._first[start:], start):
            is_repeated = number > 0 and error.cause == self._first[number - 1].cause
            lines.append(str(DataError("the same.", error.file, error.line) if is_repeated else error))
        return [*lines, "..."] if self.count > PLACES_SHOWN else lines


def without_bad_records[T](results: Iterable[T | DataError], skips: bool, data: Any) -> Iterator[T]:
    bad = BadRecords()
    rest = without_blanks(results)
    for result in rest:
        if not isinstance(result, DataError):
            yield result
        elif skips:
            bad.add(result)
        else:
            raise refusal(result, rest)
    if bad.count:
        logger.warning("%s: %s", place_of(data), bad.summary())


def refusal(first: DataError, later_results: Iterator[object]) -> DataError:
    """The error that lists `first` and those among the later results."""
    bad = BadRecords()
    bad.add(first)
    try:
        for result in islice(later_results, RECORDS_LOOKED_AT):
            if isinstance(result, DataError) and not isinstance(result, NotSkippable):
                bad.add(result)
        return bad.refusal(is_complete=next(later_results, None) is None)
    except DataError as error:  # The file breaks off, which may be why its records are bad.
        bad.add(error)
        return bad.refusal(is_complete=False)
