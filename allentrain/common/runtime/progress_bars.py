"""Progress bars for users' own loops."""

import os
from typing import Any

from allentrain.common.runtime.logging import FILE_FRIENDLY_VARIABLE


def _bar() -> Any:
    from tqdm import tqdm

    return tqdm


class Tqdm:
    @staticmethod
    def tqdm(*args: Any, **kwargs: Any) -> Any:
        return _bar()(*args, **{"mininterval": 10 if FILE_FRIENDLY_VARIABLE in os.environ else 0.1, **kwargs})

    @staticmethod
    def set_lock(lock: Any) -> None:
        _bar().set_lock(lock)

    @staticmethod
    def get_lock() -> Any:
        return _bar().get_lock()
