"""Where the log goes. Standard output is kept for results."""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import TracebackType

from allentrain.common.config.credentials import redact

FILE_FRIENDLY_VARIABLE = "FILE_FRIENDLY_LOGGING"
"""When this is set in the environment, progress is shown as plain lines even on a terminal."""


class _WithoutCredentials(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


_FORMAT = _WithoutCredentials("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")


def log_to_stderr(level: int = logging.INFO) -> None:
    """For the command line: a library leaves this choice to the program that imports it."""
    handler = logging.StreamHandler()
    handler.setFormatter(_FORMAT)
    # A traceback that is logged is meant for the file; the terminal gets the short message.
    handler.addFilter(lambda record: not getattr(record, "file_only", False))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("allentrain").setLevel(level)
    sys.excepthook = _print_traceback


def _print_traceback(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Sweeps and job schedulers keep standard error in a file."""
    sys.stderr.write(redact("".join(traceback.format_exception(kind, error, trace))))


class _LogFile(logging.FileHandler):
    """On a full disk, the log's own failures would bury the error that says what was lost."""

    def handleError(self, record: logging.LogRecord) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)

    def close(self) -> None:
        with suppress(OSError):
            super().close()


@contextmanager
def log_to_file(path: Path) -> Iterator[None]:
    """Appends the log to `path`, with the traceback of any exception that passes through."""
    handler = _LogFile(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(_FORMAT)
    ours = logging.getLogger("allentrain")
    level = ours.level
    ours.setLevel(min(ours.getEffectiveLevel(), logging.INFO))
    logging.root.addHandler(handler)
    try:
        yield
    except BaseException:
        ours.error("The run ended early.", exc_info=True, extra={"file_only": True})
        raise
    finally:
        logging.root.removeHandler(handler)
        ours.setLevel(level)
        handler.close()
