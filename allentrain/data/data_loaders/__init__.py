"""Turns a reader's instances into epochs of batches."""

from allentrain.data.data_loaders.data_loader import DataLoader, IterableLoader
from allentrain.data.data_loaders.dataset_loaders import MultiProcessDataLoader, SimpleDataLoader

__all__ = ["DataLoader", "IterableLoader", "MultiProcessDataLoader", "SimpleDataLoader"]
