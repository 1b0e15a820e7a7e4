from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allentrain.common.checks import ConfigurationError
from allentrain.data import DataLoader, DatasetReader, Instance, Vocabulary
from allentrain.data.fields import LabelField
from allentrain.data.multitask import MultiTaskDatasetReader
from allentrain.data.multitask.batches import split_by_task

SCHEDULERS = ["roundrobin", "homogeneous_roundrobin", "homogeneous_shuffled"]


class Numbers(DatasetReader):
    def _read(self, size):
        return (Instance({"label": LabelField(each, skip_indexing=True)}) for each in range(size))


def loader(sizes, **settings):
    reader = MultiTaskDatasetReader(dict.fromkeys(sizes, Numbers()))
    settings = {"type": "multitask", "scheduler": {"batch_size": 2}} | settings
    built = DataLoader.from_params(settings, reader=reader, data_path=sizes)
    built.index_with(Vocabulary())
    return built


def names(batch):
    return [f"{part['task'][0]}{label}" for _, part in split_by_task(batch) for label in part["label"].tolist()]


def epoch(built, number=0, seed=0, *position):
    return [names(batch) for batch in built.batches(seed, number, *position)]


@pytest.mark.parametrize(
    ("settings", "first", "second"),
    [
        ({"scheduler": {"type": "roundrobin", "batch_size": 4}}, "a0 a1 b0 b1|a2 b2 b3 b4|b5 b6", None),
        ({}, "a0 a1|b0 b1|a2|b2 b3|b4 b5|b6", None),
        ({"scheduler": {"batch_size": {"a": 2, "b": 3}, "drop_last": True}}, "a0 a1|b0 b1 b2|b3 b4 b5", None),
        (
            {"sampler": {"type": "weighted", "weights": {"a": 3, "b": 1}}, "instances_per_epoch": 8},
            "a0 a1|b0 b1|a2 a0|a1 a2",
            "a0 a1|b2 b3|a2 a0|a1 a2",
        ),
    ],
)
def test_batches_are_those_that_allennlp_makes(settings, first, second):
    built = loader({"a": 3, "b": 7}, shuffle=False, **settings)
    for expected in (first, second or first):
        assert "|".join(" ".join(names(batch)) for batch in built) == expected
    assert len(built) == first.count("|") + 1


@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        ("uniform", [280, 280, 280]),
        ("proportional", [40, 160, 640]),
        ({"type": "temperature", "temperature": 2}, [120, 240, 480]),
        ({"type": "temperature", "temperature": 1}, [40, 160, 640]),
        ({"type": "weighted", "weights": {"a": 2, "b": 0, "c": 1}}, [560, 0, 280]),
    ],
)
def test_tasks_have_their_samplers_frequencies(sampler, expected):
    built = loader({"a": 10, "b": 40, "c": 160}, sampler=sampler, instances_per_epoch=840)
    counts = Counter(name[0] for batch in epoch(built) for name in batch)
    assert [counts[task] for task in "abc"] == expected


def test_a_sampler_by_default_shares_out_as_many_instances_as_there_are():
    counts = loader({"a": 1, "b": 3, "c": 6}, sampler="uniform").counts
    assert sorted(counts.values()) == [3, 3, 4]


def test_the_shuffled_scheduler_spreads_a_small_task_over_the_epoch():
    built = loader({"a": 100, "b": 900}, scheduler={"type": "homogeneous_shuffled", "batch_size": 1})
    assert 35 < sum(batch[0][0] == "a" for batch in epoch(built)[500:]) < 65


@given(st.sampled_from(SCHEDULERS), st.lists(st.integers(1, 9), min_size=1, max_size=3), st.integers(1, 5))
def test_an_epoch_and_an_evaluation_have_each_instance_once(scheduler, sizes, batch_size):
    sizes = dict(zip("abc", sizes, strict=False))
    built = loader(sizes, scheduler={"type": scheduler, "batch_size": batch_size})
    everything = [f"{task}{row}" for task, size in sizes.items() for row in range(size)]
    batches = epoch(built, 1)
    assert sorted(name for batch in batches for name in batch) == everything
    assert built.num_batches(0, 1) == len(batches)
    assert epoch(built, 1, 0, 1, 2) == batches[1::2]
    shares = [each for rank in range(2) for each in built.evaluation_batches(rank, 2)]
    placed = sorted(pair for rows, batch in shares for pair in zip(rows, names(batch), strict=True))
    assert placed == list(enumerate(everything))


@given(st.sampled_from(SCHEDULERS), st.integers(1, 4), st.integers(1, 4), st.booleans())
def test_a_step_of_several_batches_is_one_larger_batch(scheduler, size, scale, drop_last):
    def steps(batch_size, batches_per_step):
        settings = {"type": scheduler, "batch_size": batch_size, "drop_last": drop_last}
        plan = loader({"a": 5, "b": 13}, scheduler=settings, sampler="uniform").plan(3, 1, batches_per_step)
        assert all(len(batch) <= batch_size for step in plan for batch in step)
        return [[each for batch in step for each in batch] for step in plan]

    assert steps(size, scale) == steps(size * scale, 1)


def test_a_sampled_task_repeats_nothing_until_it_has_given_everything():
    built = loader({"a": 12, "b": 2}, sampler="uniform", instances_per_epoch=8)
    seen = [name for number in range(6) for batch in epoch(built, number) for name in batch if name[0] == "a"]
    assert len(set(seen[:12])) == len(set(seen[12:])) == 12
    assert seen[:12] != seen[12:]


def test_the_order_follows_the_seed():
    built = loader({"a": 9, "b": 9})
    assert epoch(built, 0, seed=1) == epoch(built, 0, seed=1) != epoch(built, 0, seed=2)


def test_evaluation_ignores_the_sampler_and_drop_last():
    built = loader({"a": 3, "b": 7}, sampler="uniform", scheduler={"batch_size": 2, "drop_last": True})
    assert sum(len(rows) for rows, _ in built.evaluation_batches()) == 10


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"instances_per_epoch": 4}, "needs a sampler"),
        ({"sampler": {"type": "weighted", "weights": {"a": 1, "c": 1}}}, r"\(a, c\) must be those of the data"),
        ({"sampler": {"type": "weighted", "weights": {"a": 1, "b": -1}}}, "cannot be negative"),
        ({"sampler": {"type": "weighted", "weights": {"a": 1, "b": 0.001}}}, "no instance of b"),
        ({"sampler": {"type": "temperature", "temperature": 0}}, "temperature must be above 0"),
        ({"scheduler": {"batch_size": {"a": 2}}}, "lacks the task 'b'"),
        ({"scheduler": {"batch_size": 0}}, "batch_size must be above 0"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ConfigurationError, match=message):
        epoch(loader({"a": 3, "b": 7}, **settings))


def test_the_loader_needs_a_multitask_reader():
    with pytest.raises(ConfigurationError, match="of the type multitask"):
        DataLoader.from_params(
            {"type": "multitask", "scheduler": {"batch_size": 1}}, reader=Numbers(), data_path={"a": 1}
        )
