"""Lets training go on while a checkpoint is written."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

logger = logging.getLogger(__name__)


class BackgroundSave:
    """At most one save is under way. Its failure is raised, once, by whichever method first sees it."""

    def __init__(self) -> None:
        self._future: Future[None] | None = None

    @property
    def is_pending(self) -> bool:
        """Whether a save has been started, and its outcome has not yet been seen."""
        return self._future is not None

    def start(self, save: Callable[[], None]) -> None:
        self.wait()
        thread = ThreadPoolExecutor(1, "checkpoint")
        self._future = thread.submit(save)
        thread.shutdown(wait=False)

    def wait(self) -> None:
        if self._future is None:
            return
        error = self._future.exception()  # A Ctrl-C here leaves the save pending.
        self._future = None
        if error is not None:
            raise error

    def raise_if_failed(self) -> None:
        if self._future is not None and self._future.done():
            self.wait()

    @contextmanager
    def awaited(self) -> Iterator[None]:
        """No save outlasts this, and the failure of one never hides another."""
        try:
            yield
        except BaseException:
            try:
                self.wait()
            except Exception as error:
                logger.error("%s", error)
            raise
        self.wait()
