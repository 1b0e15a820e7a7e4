"""Lists a file's bad records together."""

from allentrain.common.checks import DataError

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
        first, *others = self._first
        if self.count == 1 and is_complete:
            way_on = "Correct it, or set the reader's skip_bad_records to true to leave it out."
        else:
            way_on = (
                f"{'' if is_complete else 'At least '}{self.count:,} records are bad. "
                "Correct them, or set the reader's skip_bad_records to true to leave them out."
            )
        return DataError("\n".join([first.cause, *self._places(others), way_on]), first.file, first.line)

    def summary(self) -> str:
        return "\n".join([f"bad records skipped: {self.count:,}.", *self._places(self._first)])

    def _places(self, errors: list[DataError]) -> list[str]:
        return [*map(str, errors), *["..."] * (self.count > PLACES_SHOWN)]
