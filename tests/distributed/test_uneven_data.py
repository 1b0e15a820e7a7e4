"""Shards, streams, and resuming on another number of processes."""

from collections import Counter

import pytest

from allentrain.common.checks import ConfigurationError
from allentrain.experiments import evaluate_archive
from allentrain.models import load_archive
from allentrain.testing import assert_resumes_exactly
from allentrain.training import TrainingInterrupted
from tests import samples
from tests.distributed import components  # noqa: F401
from tests.ranks import assert_close, on_ranks, trained


@pytest.fixture
def shards(data, tmp_path):
    """The training data in shards of 17, 9 and 3 instances."""
    lines = (data / "train.jsonl").read_text().splitlines(keepends=True)
    (folder := tmp_path / "shards").mkdir()
    for number, part in enumerate([lines[:17], lines[17:26], lines[26:]]):
        (folder / f"{number}.jsonl").write_text("".join(part))
    reader = {"type": "sharded", "base_reader": samples.config(data)["dataset_reader"].params}
    return {"dataset_reader": reader, "train_data_path": str(folder)}


def watched(data, folder, overrides, **fault):
    callbacks = [
        {"type": "test_words_seen", "folder": str(folder)},
        {"type": "test_fault", "folder": str(folder), **fault},
    ]
    return samples.config(data, overrides={"trainer.callbacks": callbacks, "trainer.num_epochs": 1, **overrides})


def seen(folder, rank="*"):
    return Counter(line for path in folder.glob(f"seen_{rank}") for line in path.read_text().splitlines())


@pytest.fixture
def every_instance(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    trained(watched(data, folder, {}), folder / "run")
    return seen(folder)


STREAM = {"data_loader.max_instances_in_memory": 8}


@pytest.mark.parametrize("stream", [{}, STREAM])
@pytest.mark.parametrize(("size", "shares"), [(2, [26, 3]), (3, [17, 9, 3]), (4, [17, 9, 3, 0])])
def test_each_rank_reads_its_own_shards_and_every_instance_is_used_once(
    data, shards, every_instance, tmp_path, size, shares, stream
):
    _, scores = on_ranks(size, trained, watched(data, tmp_path, shards | stream), tmp_path / "run")[0]
    assert seen(tmp_path) == every_instance
    assert [seen(tmp_path, rank).total() for rank in range(size)] == shares
    archive = load_archive(tmp_path / "run")
    assert evaluate_archive(archive, data / "dev.jsonl")["loss"] == pytest.approx(scores["validation_loss"])


def test_the_epoch_can_end_with_the_first_rank_and_says_what_was_left(data, shards, tmp_path):
    params = watched(data, tmp_path, shards | {"trainer.end_epoch_with_first_rank": True})
    assert on_ranks(2, trained, params, tmp_path / "run")[0][1]["instances_left"] == 22 == 29 - seen(tmp_path).total()


@pytest.mark.parametrize(
    "loader", [{"batch_size": 3, "shuffle": True}, {"batch_sampler": {"type": "bucket", "batch_size": 3}}]
)
def test_a_stream_has_one_order_on_any_number_of_ranks(data, tmp_path, loader):
    params = samples.config(data, overrides={"data_loader": loader} | STREAM)
    expected = trained(params.with_overrides({"trainer.num_gradient_accumulation_steps": 2}), tmp_path / "one")
    assert_close(on_ranks(2, trained, params, tmp_path / "two")[0], expected)


@pytest.mark.parametrize("kind", ["shards", "stream", "capped_stream"])
def test_a_resume_on_the_same_ranks_is_exact(data, shards, tmp_path, kind):
    overrides = {
        "shards": shards | {"data_loader.batch_size": 8},
        "stream": {},
        "capped_stream": {"data_loader.batches_per_epoch": 5},
    }
    params = samples.config(data, overrides=overrides[kind] | STREAM | {"model.dropout": 0.2})
    on_ranks(2, assert_resumes_exactly, params, tmp_path / "runs")


@pytest.mark.parametrize("stream", [{}, STREAM])
@pytest.mark.parametrize("size", [1, 3])
def test_a_resume_on_other_ranks_loses_and_repeats_nothing(data, every_instance, tmp_path, size, stream):
    params = watched(data, tmp_path, stream, fault="SIGTERM")
    with pytest.raises(TrainingInterrupted, match="after step 2"):
        on_ranks(2, trained, params, tmp_path / "run")
    on_ranks(size, trained, params, tmp_path / "run", recover=True)
    assert seen(tmp_path) == every_instance


def test_a_resume_inside_an_epoch_of_shards_on_other_ranks_is_refused(data, shards, tmp_path):
    params = watched(data, tmp_path, shards | STREAM, fault="SIGTERM")
    with pytest.raises(TrainingInterrupted):
        on_ranks(2, trained, params, tmp_path / "run")
    with pytest.raises(ConfigurationError, match="world size of 2"):
        on_ranks(3, trained, params, tmp_path / "run", recover=True)
