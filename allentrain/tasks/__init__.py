"""A folder for each task, with its readers, models, metrics, predictor and `task.py`."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.data.formats.sample import FileSample
    from allentrain.data.task import Comparison, Mistake, Starter, Task
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = ["Comparison", "FileSample", "Mistake", "Starter", "Task"]
