"""Turns a reader's instances into epochs of batches."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.data.data_loaders.data_loader import DataLoader, IterableLoader
    from allentrain.data.data_loaders.dataset_loaders import SimpleDataLoader
    from allentrain.data.data_loaders.default_loader import MultiProcessDataLoader
    from allentrain.data.data_loaders.workers import WorkerError
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = ["DataLoader", "IterableLoader", "MultiProcessDataLoader", "SimpleDataLoader", "WorkerError"]
