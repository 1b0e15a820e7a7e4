"""Counts what was odd in a file, but certain enough to be read as it was meant."""

import logging
from collections import Counter

logger = logging.getLogger(__name__)


class Mends:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._logged: set[str] = set()
        self.partly_read: object = None
        """Set to the file while a record is parsed by one who does not see them all, and so cannot count."""

    def add(self, what: str, count: int = 1) -> None:
        """`what` is a plural that says what was done, such as "repeated headers left out"."""
        if self.partly_read is None:
            self._counts[what] += count
        elif count:
            self.warn(f"{self.partly_read}: {what}: some. Workers and streams do not count them.")

    def clear(self) -> None:
        self._counts.clear()

    def log(self, file: object) -> None:
        for what, count in self._counts.items():
            if count:
                self.warn(f"{file}: {what}: {count:,}.")
        self.clear()

    def warn(self, message: str) -> None:
        """Once, though a file may be read again in each epoch."""
        if message not in self._logged:
            self._logged.add(message)
            logger.warning("%s", message)
