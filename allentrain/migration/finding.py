"""What a migration leaves for its user to do."""

from pathlib import Path
from typing import NamedTuple

Note = tuple[int, str]
"""A line, and what to do there."""


class Finding(NamedTuple):
    file: Path
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"
