"""Turns a reader's instances into epochs of batches."""

from allentrain.data.data_loaders.data_loader import DataLoader, IterableLoader
from allentrain.data.data_loaders.dataset_loaders import SimpleDataLoader
from allentrain.data.data_loaders.default_loader import MultiProcessDataLoader
from allentrain.data.data_loaders.workers import WorkerError

__all__ = ["DataLoader", "IterableLoader", "MultiProcessDataLoader", "SimpleDataLoader", "WorkerError"]
