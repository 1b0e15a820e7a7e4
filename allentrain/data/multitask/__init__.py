"""The data of several tasks, read and batched together."""

from allentrain.data.multitask.joint_readers import ConllColumnsReader, SnipsReader
from allentrain.data.multitask.loader import MultiTaskDataLoader
from allentrain.data.multitask.readers import MultiTaskDatasetReader, MultiTaskDatasetReaderShim
from allentrain.data.multitask.samplers import MultiTaskEpochSampler
from allentrain.data.multitask.schedulers import MultiTaskScheduler

__all__ = [
    "ConllColumnsReader",
    "MultiTaskDataLoader",
    "MultiTaskDatasetReader",
    "MultiTaskDatasetReaderShim",
    "MultiTaskEpochSampler",
    "MultiTaskScheduler",
    "SnipsReader",
]
