import json
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data import DatasetReader, Instance
from allentrain.data.dataset_readers import CsvReader, RecordReader
from allentrain.data.fields import LabelField, MetadataField, TextField
from allentrain.data.token_indexers import SingleIdTokenIndexer
from allentrain.experiments import evaluate_archive, reader_for
from allentrain.experiments.report import write_report
from allentrain.experiments.splits.splits import Splits
from allentrain.models import load_archive
from tests import samples


class ListReader(DatasetReader):
    """Its data path is a list of texts."""

    def __init__(self, words=None, step=1, **kwargs):
        super().__init__(**kwargs)
        self.words, self.step = words, step

    def _read(self, file_path):
        for number, text in list(enumerate(file_path))[:: self.step]:
            tokens = TextField(text.split()[: self.words], {"tokens": SingleIdTokenIndexer()})
            yield Instance({"tokens": tokens, "label": LabelField(f"c{number % 3}"), "row": MetadataField(number)})


class WindowsReader(RecordReader):
    def _records(self, file_path, labelled):
        for line, text in super()._records(file_path, labelled):
            yield from ((line, text.split()[start : start + 2]) for start in range(3))

    def _parse(self, record, labelled):
        return Instance({"tokens": TextField(record)})


def sides(reader, path, **keys):
    config = {"dataset_reader": reader, "train_data_path": path, "data_loader": {"batch_size": 2}}
    loaders = Splits.from_params(config | {"validation_split": 0.25} | keys).loaders
    return [list(loader.iter_instances()) for loader in loaders.values()]


def rows(instances):
    return [instance["row"].metadata for instance in instances]


def words(instances):
    return {word for instance in instances for word in instance["tokens"].words}


@given(st.lists(st.integers(0, 30)), st.integers(0, 9), st.sampled_from([3, 1000]), st.sampled_from([None, 9]))
def test_the_sides_hold_every_row_once_and_share_no_input(numbers, seed, remembered, cap):
    numbers = [*range(60), *numbers]
    Random(seed).shuffle(numbers)
    texts = [f"A w{number}" if row % 2 else f"a  W{number} " for row, number in enumerate(numbers)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("allentrain.data.dataset_readers.sides.REMEMBERED_INPUTS", remembered)
        train, held = map(rows, sides(ListReader(max_instances=cap), texts, validation_split_seed=seed))
    assert not {numbers[row] for row in train} & {numbers[row] for row in held}
    assert sorted(train + held) == sorted({*range(cap or len(texts)), *held})
    assert remembered < 60 or len({numbers[row] for row in held}) == 15


def test_a_file_without_copies_is_split_as_by_position():
    texts = [f"w{number}" for number in range(50)]
    by_position = sides(ListReader(), texts, validation_split_by="position")
    assert list(map(rows, sides(ListReader(), texts))) == list(map(rows, by_position))


@pytest.mark.parametrize("loader", [{"max_instances_in_memory": 6}, {"num_workers": 2}])
def test_streams_and_workers_give_the_same_sides(tmp_path, loader):
    (path := tmp_path / "data.csv").write_text("text,label\n" + "".join(f"w{n * n % 41},c\n" for n in range(90)))
    config = {"dataset_reader": "csv", "train_data_path": str(path), "validation_split": 0.25}
    counts = []
    for settings in ({}, loader):
        splits = Splits.from_params(config | {"data_loader": {"batch_size": 2, **settings}})
        counts.append((splits.build_vocabulary(), [side.num_instances() for side in splits.loaders.values()]))
    assert counts[0] == counts[1]
    assert counts[0][0].get_vocab_size() == 2 + 21 - 5


def test_subtrees_stay_with_their_sentence_whichever_reader_validates(tmp_path):
    trees = [f"({n % 5} (1 a{n}) (3 (2 b{n}) (4 c{n})))\n" for n in range(40)]
    (path := tmp_path / "trees.txt").write_text("".join(trees))
    reader = {"type": "sst_tokens", "granularity": "2-class"}
    for keys in ({}, {"validation_dataset_reader": reader}):
        train, held = sides(reader | {"use_subtrees": True}, str(path), **keys)
        assert len(words(train)) == 90
        assert words(held) and not words(train) & words(held)


def test_a_record_readers_windows_stay_with_their_line(tmp_path):
    (path := tmp_path / "documents.txt").write_text("".join(f"a{n} b{n} c{n} d{n}\n" for n in range(20)))
    train, held = sides(WindowsReader(), str(path))
    assert (len(train), len(held)) == (45, 15)
    assert not words(train) & words(held)


class WindowsOfRows(CsvReader):
    def _records(self, file_path, labelled):
        for line, record in super()._records(file_path, labelled):
            yield from ((line, record | {"text": word}) for word in record["text"].split())


def test_the_windows_of_a_built_in_readers_subclass_stay_with_their_line(tmp_path):
    (path := tmp_path / "data.csv").write_text("text,label\n" + "".join(f"a{n} b{n} c{n},x\n" for n in range(20)))
    train, held = ({instance.line for instance in side} for side in sides(WindowsOfRows(), str(path)))
    assert (len(train), len(held), train & held) == (15, 5, set())


class FirstWords(DatasetReader):
    def _read(self, file_path):
        for instance in CsvReader(max_sequence_length=1).read(file_path):
            yield Instance(instance.fields)


def test_a_reader_with_no_origins_agrees_by_position_with_one_that_has_them(tmp_path):
    (path := tmp_path / "data.csv").write_text("text,label\n" + "".join(f"a{n} b{n},x\n" for n in range(42)))
    train, held = sides(FirstWords(), str(path), validation_dataset_reader="csv")
    assert len(train) + len(held) == 42
    assert not words(train) & words(held)


def test_questions_stay_with_their_context(tmp_path, tiny):
    paragraphs = [
        {"context": f"the {n}", "qas": [{"id": f"{n}{q}", "question": q, "answers": []} for q in "abc"]}
        for n in range(8)
    ]
    (path := tmp_path / "squad.json").write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
    reader = {"type": "transformer_squad", "transformer_model_name": str(tiny("bert"))}
    train, held = ({instance["metadata"]["context"] for instance in side} for side in sides(reader, str(path)))
    assert (len(train), len(held), train & held) == (6, 2, set())


def test_readers_that_cut_texts_differently_agree_by_position_or_are_refused():
    texts = [f"w{number} and more" for number in range(40)]
    train, held = map(rows, sides(ListReader(words=1), texts, validation_dataset_reader=ListReader()))
    assert sorted(train + held) == list(range(40))
    with pytest.raises(ConfigurationError, match="cannot tell what to hold out"):
        sides(ListReader(words=1), texts, validation_dataset_reader=ListReader(step=2))


@pytest.mark.parametrize("texts", [["yes", "no"] * 20, ["yes", "no", "maybe"], ["yes"]])
def test_too_few_different_inputs_give_no_validation_score(texts):
    assert list(map(len, sides(ListReader(), texts))) == [len(texts)]


class ShufflingReader(ListReader):
    def _read(self, file_path):
        instances = list(super()._read(file_path))
        return Random().sample(instances, len(instances))


@pytest.mark.parametrize("loader", [{}, {"max_instances_in_memory": 6}])
def test_the_sides_stay_apart_though_a_reader_shuffles_anew_each_time(loader):
    config = {"train_data_path": [f"w{number}" for number in range(40)], "validation_split": 0.25}
    splits = Splits.from_params(
        config | {"dataset_reader": ShufflingReader(), "data_loader": {"batch_size": 2} | loader}
    )
    vocab = splits.build_vocabulary()
    seen = []
    for side in splits.loaders.values():
        side.index_with(vocab)
        seen.append({row for epoch in range(3) for batch in side.batches(0, epoch) for row in batch["row"]})
    assert (len(seen[0]), len(seen[1]), seen[0] & seen[1]) == (30, 10, set())


def write_texts(path, numbers):
    path.write_text("text,label\n" + "".join(f"w{number},c\n" for number in numbers))
    return str(path)


def test_a_held_out_text_is_trained_on_by_no_other_task(tmp_path):
    paths = {"a": write_texts(tmp_path / "a.csv", range(40)), "b": write_texts(tmp_path / "b.csv", range(1, 50))}
    loader = {"type": "multitask", "scheduler": {"batch_size": 2}}
    train, held = sides({"type": "multitask", "readers": {"a": "csv", "b": "csv"}}, paths, data_loader=loader)
    assert len(words(train) | words(held)) == 50
    assert not words(train) & words(held)


def test_a_held_out_text_is_left_out_of_the_unlabelled_data(tmp_path):
    everything = write_texts(tmp_path / "all.csv", reversed(range(100)))
    _, held, unlabelled = sides("csv", write_texts(tmp_path / "some.csv", range(40)), unlabelled_data_path=everything)
    assert (len(held), len(unlabelled), words(held) & words(unlabelled)) == (10, 90, set())


def test_the_held_out_share_is_found_again_only_in_the_very_file(data, tmp_path):
    lines = (data / "train.jsonl").read_text().splitlines(keepends=True) * 2
    (path := tmp_path / "train.jsonl").write_text("".join(lines))
    split = {"train_data_path": str(path), "validation_data_path": None, "validation_split": 0.3}
    _, metrics = samples.train(samples.config(data, overrides=split), tmp_path / "run")
    archive = load_archive((tmp_path / "run" / "model.tar.gz").rename(tmp_path / "alone.tar.gz"))
    assert evaluate_archive(archive, path, held_out=True)["loss"] == pytest.approx(metrics["best_validation_loss"])
    reader = reader_for(archive, held_out=True)
    assert [item.line for item in reader.read_for_prediction(path)] == [item.line for item in reader.read(path)]

    for override in ({"validation_split_seed": 7}, {"validation_split": 0.5}):
        with pytest.raises(DataError, match="not the one that the run was validated on"):
            evaluate_archive(load_archive(tmp_path / "alone.tar.gz", overrides=override), path, held_out=True)

    path.write_text("".join(lines[1:]))
    with pytest.raises(DataError, match="has changed"):
        evaluate_archive(archive, path, held_out=True)
    with pytest.raises(DataError, match="has changed"):
        list(reader_for(archive, held_out=True).read_for_prediction(path))
    assert "has changed" in write_report([tmp_path / "run"]).read_text()
