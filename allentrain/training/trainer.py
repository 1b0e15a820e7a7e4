"""The base class of trainers."""

import os
from collections.abc import Callable, Collection
from typing import Any, Literal, override

import torch

from allentrain.archives.file_names import BEST_WEIGHTS_NAME
from allentrain.common import Registrable
from allentrain.common.checks import ConfigurationError
from allentrain.distributed import is_distributed, own_device
from allentrain.evaluation import Metrics
from allentrain.models import Model
from allentrain.nn.util import int_to_device
from allentrain.nn.weights import Weights

Resettable = Literal["optimizer", "schedules", "random"]


class Trainer(Registrable):
    """Trains `model`. To write your own, subclass `GradientDescentTrainer`.

    Args:
        distributed: Starts no processes: use `--nproc` or the top-level `distributed` block. It is accepted for
            AllenNLP's scripts, and true is refused in a lone process.
        local_rank: Does nothing, as the launcher sets the rank. Any but 0 is refused in a lone process.
        world_size: Does nothing, as the launcher sets the number of processes. Above 1 is refused in a lone process.
    """

    default_implementation = "gradient_descent"

    model: Model
    during_last_save: Callable[[], None] | None = None
    """Called once `best_weights` is final, but only if the last checkpoint is then being written in the background."""

    def __init__(
        self,
        serialization_dir: str | None = None,
        cuda_device: int | torch.device | None = None,
        distributed: bool = False,
        local_rank: int = 0,
        world_size: int = 1,
    ) -> None:
        if (distributed or local_rank or world_size > 1) and not is_distributed():
            raise ConfigurationError(
                "A trainer starts no processes. Use --nproc or the top-level `distributed` block or, in a script, "
                "allentrain.distributed.run_on_processes."
            )
        self.serialization_dir = serialization_dir and os.fspath(serialization_dir)
        self._serialization_dir = self.serialization_dir  # AllenNLP's name, which subclasses use.
        self.cuda_device = int_to_device(own_device() if cuda_device is None or is_distributed() else cuda_device)

    def prepare(self, reset: Collection[Resettable] = ()) -> None:
        """Does all that may find a mistake before the first step. `train` calls it, unless you have."""

    def train(self) -> Metrics:
        """Leaves the best weights in the model."""
        raise NotImplementedError

    def best_weights(self) -> Weights | None:
        """What the archive should hold. `None` if an interrupted run has nothing worth one yet."""
        return self.model.state_dict()

    def get_best_weights_path(self) -> str | None:
        """The file of the best weights, if this trainer has written one."""
        if not self.serialization_dir:
            return None
        path = os.path.join(self.serialization_dir, BEST_WEIGHTS_NAME)
        return path if os.path.exists(path) else None

    def get_checkpoint_state(self) -> Any:
        """All that a checkpoint holds, if this trainer has those."""
        return None


@Trainer.register("no_op")
class NoOpTrainer(Trainer):
    """Archives the model as it was built: for baselines, and models that are already trained."""

    def __init__(self, serialization_dir: str | None, model: Model) -> None:
        super().__init__(serialization_dir, cuda_device=-1)
        self.model = model

    @override
    def train(self) -> Metrics:
        return {}
