"""What a run was made with."""

import platform
import subprocess
import sys
from contextlib import suppress

from allentrain.common import JsonDict

_LIBRARIES = ("allentrain", "torch", "numpy", "transformers", "tokenizers", "peft", "deepspeed", "spacy")


def provenance(seeds: list[int]) -> JsonDict:
    """The versions of the libraries that are in use, the working directory's commit, and the seeds."""
    versions = {name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules}
    return {"versions": {"python": platform.python_version(), **versions}, "git_commit": _commit(), "seeds": seeds}


def _commit() -> str | None:
    """It ends in `-dirty` if a tracked file has changed."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout.strip()
    return None
