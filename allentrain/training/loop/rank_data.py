"""What the processes must agree on when each reads its own part of the training data."""

from typing import Any

from allentrain import distributed
from allentrain.common.checks import ConfigurationError
from allentrain.data import DataLoader
from allentrain.training.loop.progress import Progress


class Shards:
    def __init__(self, loader: DataLoader, progress: Progress) -> None:
        self._progress = progress
        self._count = distributed.world_size() if loader.is_sharded else 1
        lengths = distributed.all_gather(loader.num_batches(progress.data_seed, 0)) if loader.is_sharded else [None]
        self.most_batches = None if None in lengths else max(filter(None, lengths), default=0)

    def state_dict(self) -> dict[str, Any]:
        return {"count": self._count}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["count"] != self._count and self._progress.epoch_steps:
            raise ConfigurationError(
                f"This run stopped inside an epoch of sharded data, with a world size of {state['count']}. "
                f"With {self._count}, it would lose some instances and repeat others.\n"
                "Finish the epoch with the same number of processes."
            )
