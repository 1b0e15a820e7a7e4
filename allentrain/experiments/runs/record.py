"""`run.json`: what a run was made from, and with."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from allentrain.archives.file_names import RECORD_NAME
from allentrain.common import JsonDict
from allentrain.common.checks import DataError
from allentrain.common.file_utils import PathOrUrl, read_json_object, write_atomically
from allentrain.data.dataset_readers.subset import SplitBy

FORMAT_VERSION = 2


@dataclass
class RunRecord:
    data_sha256: JsonDict = field(default_factory=dict)
    """For each split, the `data_digest` of its files."""
    fingerprints: JsonDict = field(default_factory=dict)
    """For each split that training sees, the `Fingerprint` of what those files turn into."""
    validation_split_by: SplitBy = "input"
    starts: list[JsonDict] = field(default_factory=list)
    """The `provenance` of the first start, and of each resume that had another."""

    @classmethod
    def read(cls, run: Path) -> Self:
        return cls.from_json(read_json_object(run / RECORD_NAME), run)

    @classmethod
    def from_json(cls, stored: JsonDict, run: PathOrUrl) -> Self:
        version = stored.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise DataError("this run was written by a newer allentrain. Upgrade to use it.", run)
        if version == 1:
            stored = stored | {"validation_split_by": "position"}
        if version is None or "data_sha256" not in stored:
            raise DataError(f"its {RECORD_NAME} is not the record of one of allentrain's runs.", run)
        return cls(**{name: value for name, value in stored.items() if name in cls.__dataclass_fields__})

    def write(self, run: Path) -> None:
        with write_atomically(run / RECORD_NAME) as temporary:
            text = json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=2)
            temporary.write_text(text + "\n", encoding="utf-8")
