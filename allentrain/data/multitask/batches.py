"""How a batch tells which tasks its instances belong to."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from allentrain.data.batch import TensorDict
from allentrain.nn.containers import members_of, with_members
from allentrain.nn.host import host_copy, to_device
from allentrain.nn.util import get_batch_size

TASK_KEY = "task"
"""The field that holds each instance's task."""
PARTS_KEY = "task_batches"


def joined(parts: list[TensorDict]) -> TensorDict:
    """One batch from batches of one task each. They stay apart inside it, as their fields may differ."""
    if len(parts) == 1:
        return parts[0]
    return {TASK_KEY: [task for part in parts for task in part[TASK_KEY]], PARTS_KEY: parts}


def split_by_task(batch: TensorDict) -> list[tuple[list[int], TensorDict]]:
    """Each task's row numbers, and the batch of those rows."""
    rows: dict[str, list[int]] = {}
    for row, task in enumerate(batch[TASK_KEY]):
        rows.setdefault(task, []).append(row)
    parts = batch.get(PARTS_KEY) or [_selected(batch, of_task) for of_task in rows.values()]
    return list(zip(rows.values(), parts, strict=True))


def _selected(value: Any, rows: list[int]) -> Any:
    if isinstance(value, Tensor):
        copy = host_copy(value)  # Taken from this, the rows have a copy on the host too.
        source = value if copy is None else copy
        return to_device(source.index_select(0, to_device(torch.tensor(rows), source.device)), value.device)
    members = {} if isinstance(value, list) else members_of(value)
    if isinstance(value, Mapping) or any(map(get_batch_size, members.values())):
        return with_members(value, {key: _selected(member, rows) for key, member in members.items()})
    return [value[row] for row in rows]
