"""The data of several tasks, read and batched together."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.data.multitask.loader import MultiTaskDataLoader
    from allentrain.data.multitask.readers import MultiTaskDatasetReader, MultiTaskDatasetReaderShim
    from allentrain.data.multitask.samplers import MultiTaskEpochSampler
    from allentrain.data.multitask.schedulers import MultiTaskScheduler
    from allentrain.tasks.tagging.joint_readers import ConllColumnsReader, SnipsReader
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "ConllColumnsReader",
    "MultiTaskDataLoader",
    "MultiTaskDatasetReader",
    "MultiTaskDatasetReaderShim",
    "MultiTaskEpochSampler",
    "MultiTaskScheduler",
    "SnipsReader",
]
