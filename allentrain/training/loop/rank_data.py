"""What the processes must agree on when each reads its own part of the training data."""

from typing import Any

from allentrain import distributed
from allentrain.common.checks import ConfigurationError
from allentrain.data import DataLoader
from allentrain.training.loop.progress import Progress


class RankDataLayout:
    """Into how many parts the training data is divided, and how many batches the longest has, if that is known."""

    def __init__(self, loader: DataLoader, progress: Progress) -> None:
        self._progress = progress
        self._count = distributed.world_size() if loader.is_sharded else 1
        self.most_batches = _most_batches(loader, progress.data_seed) if loader.is_sharded else None

    def state_dict(self) -> dict[str, Any]:
        return {"count": self._count}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["count"] != self._count and self._progress.epoch_steps:
            raise ConfigurationError(
                f"This run stopped inside an epoch of sharded data, with a world size of {state['count']}. "
                f"With {self._count}, it would lose some instances and repeat others.\n"
                "Finish the epoch with the same number of processes."
            )


def _most_batches(loader: DataLoader, seed: int) -> int | None:
    lengths = distributed.all_gather(loader.num_batches(seed, 0))
    known = [length for length in lengths if length is not None]
    return max(known) if len(known) == len(lengths) else None
