from collections import OrderedDict, UserDict, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import pytest
import torch
from torch.nn.utils.rnn import pack_sequence
from transformers import BatchEncoding

from allentrain.data.multitask.batches import split_by_task
from allentrain.nn.util import get_batch_size, move_to_device, tensors_equal

META = torch.device("meta")


class Pair(NamedTuple):
    ids: Any


@dataclass(frozen=True, slots=True)
class Record:
    ids: Any


class ReadOnly(Mapping):
    def __init__(self, *, ids):
        self._members = {"ids": ids}

    def __getitem__(self, key):
        return self._members[key]

    def __iter__(self):
        return iter(self._members)

    def __len__(self):
        return 1


CONTAINERS = {
    "ordered": OrderedDict,
    "default": lambda ids: defaultdict(list, ids=ids),
    "user": UserDict,
    "encoding": lambda ids: BatchEncoding({"ids": ids}),
    "proxy": lambda ids: MappingProxyType({"ids": ids}),
    "read_only": ReadOnly,
    "named_tuple": Pair,
    "dataclass": Record,
}


def ids_of(container):
    return container["ids"] if isinstance(container, Mapping) else container.ids


@pytest.mark.parametrize("kind", CONTAINERS)
def test_tensors_move_inside_any_container_and_the_original_stays(kind):
    container = CONTAINERS[kind](ids=torch.arange(3))
    [moved] = move_to_device({"field": [container]}, META)["field"]
    assert (ids_of(moved).device, ids_of(container).device.type) == (META, "cpu")
    assert type(moved) is (dict if kind == "read_only" else type(container))
    assert getattr(moved, "default_factory", list) is list


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_batch_is_counted_and_split_inside_any_container(kind):
    field = CONTAINERS[kind](ids=torch.tensor([5, 6, 7]))
    assert get_batch_size({"field": field}) == 3
    parts = [part for _, part in split_by_task({"field": field, "task": ["a", "b", "a"]})]
    assert [ids_of(part["field"]).tolist() for part in parts] == [[5, 7], [6]]


def test_metadata_stays_the_same_objects_even_with_a_cycle():
    node = Record([])
    node.ids.append(node)
    assert move_to_device({"metadata": [node], "ids": torch.ones(1)}, META)["metadata"][0] is node


def test_a_packed_sequence_keeps_its_sizes_on_the_cpu():
    moved = move_to_device([pack_sequence([torch.ones(2), torch.ones(1)])], META)[0]
    assert (moved.data.device, moved.batch_sizes.tolist()) == (META, [2, 1])


def test_tensors_are_compared_inside_any_mapping():
    assert tensors_equal(UserDict(ids=torch.ones(2)), {"ids": torch.ones(2)})
    assert not tensors_equal(UserDict(ids=torch.ones(2)), {"ids": torch.zeros(2)})
