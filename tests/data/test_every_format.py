"""Formats and tasks are independent: one data set gives the same instances in every format that can hold it."""

import json
import os
import subprocess
import sys
from threading import Thread

import datasets
import pandas as pd
import pytest

from allentrain.commands import main
from allentrain.common import Params
from allentrain.common.checks import DataError
from allentrain.data import DatasetReader
from allentrain.data.formats.sample import FileSample
from allentrain.experiments import evaluate_archive, train_model
from allentrain.models import load_archive
from allentrain.predictors import Predictor, predict_file
from tests.data.every_format import LABELLED_LINES, WITH_LISTS, WITH_NAMES, WITHOUT_HEADER, json_lines, table

TEXTS = ['Hi, "Zoë"; come in', "東京 is far", "it's 5 | 6"]
OTHERS = ["and then", "où est, là", "a b c"]


def rows_of(**columns):
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


# A reader, the keys that choose its columns in their order, and its rows.
TASKS = {
    "classification": ({"type": "csv"}, ["text_column", "label_column"], rows_of(text=TEXTS, label=[1, 0, 1])),
    "regression": (
        {"type": "csv", "label_type": "number"},
        ["text_column", "label_column"],
        rows_of(text=TEXTS, label=[0.5, -2.0, 3.25]),
    ),
    "multi_label": (
        {"type": "csv", "label_type": "multiple"},
        ["text_column", "label_column"],
        rows_of(text=TEXTS, label=["a,b", "b", "c,a"]),
    ),
    "pairs": (
        {"type": "snli"},
        ["text_column", "second_text_column", "label_column"],
        rows_of(sentence1=TEXTS, sentence2=OTHERS, gold_label=["yes", "no", "yes"]),
    ),
    "seq2seq": ({"type": "seq2seq"}, ["source_column", "target_column"], rows_of(source=TEXTS, target=OTHERS)),
    "tagging": (
        {"type": "tagging"},
        ["token_column", "tag_column"],
        rows_of(tokens=TEXTS, tags=["O B-PER O O", "B-LOC O O", "O O O O"]),
    ),
    "retrieval": (
        {"type": "retrieval_csv"},
        ["query_column", "candidate_column"],
        rows_of(query=TEXTS, candidate=OTHERS),
    ),
}


def instances(reader, data):
    return [instance.human_readable_dict() for instance in DatasetReader.from_params(reader).read(data)]


def expected_of(task):
    """Made with no file."""
    config, _, rows = TASKS[task]
    reader = DatasetReader.from_params(config)
    values = [list(row.values()) for row in rows]
    if task == "multi_label":
        values = [[text, labels.split(",")] for text, labels in values]
    if task == "tagging":
        values = [[words.split(), tags.split()] for words, tags in values]
    return [reader.text_to_instance(*row).human_readable_dict() for row in values]


@pytest.mark.parametrize("form", WITH_NAMES)
@pytest.mark.parametrize("task", TASKS)
def test_each_format_gives_the_same_instances(task, form, tmp_path):
    reader, _, rows = TASKS[task]
    assert instances(reader, WITH_NAMES[form](rows, tmp_path)) == expected_of(task)


@pytest.mark.parametrize("form", WITHOUT_HEADER)
@pytest.mark.parametrize("task", TASKS)
def test_so_do_columns_by_number_with_no_header(task, form, tmp_path):
    reader, keys, rows = TASKS[task]
    reader = reader | {"header": False} | {key: number for number, key in enumerate(keys)}
    assert instances(reader, WITHOUT_HEADER[form](rows, tmp_path)) == expected_of(task)


@pytest.mark.parametrize("form", WITH_NAMES)
@pytest.mark.parametrize("task", TASKS)
def test_a_reader_of_tables_with_no_header_knows_its_roles_by_name_elsewhere(task, form, tmp_path):
    reader, keys, rows = TASKS[task]
    reader = reader | {"header": False} | {key: number for number, key in enumerate(reversed(keys))}
    assert instances(reader, WITH_NAMES[form](rows, tmp_path)) == expected_of(task)


@pytest.mark.parametrize("form", ["CSV", "Parquet", "JSON lines", "a DataFrame"])
def test_columns_go_by_number_under_any_header(form, tmp_path):
    rows = rows_of(stars=[1, 0, 1], review=TEXTS)
    reader = {"type": "csv", "header": True, "text_column": 1, "label_column": 0}
    assert instances(reader, WITH_NAMES[form](rows, tmp_path)) == expected_of("classification")


@pytest.mark.parametrize("form", LABELLED_LINES)
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_lines_that_hold_their_label_have_no_need_of_the_columns_names(task, form, tmp_path):
    reader, _, rows = TASKS[task]
    reader = reader | {"text_column": "review", "label_column": "stars"}
    assert instances(reader, LABELLED_LINES[form](rows, tmp_path)) == expected_of(task)


@pytest.mark.parametrize("form", WITH_LISTS)
def test_a_list_of_labels_is_a_list_in_any_format_that_has_them(form, tmp_path):
    reader, _, rows = TASKS["multi_label"]
    rows = [row | {"label": row["label"].split(",")} for row in rows]
    assert instances(reader, WITH_LISTS[form](rows, tmp_path)) == expected_of("multi_label")


@pytest.mark.parametrize("form", WITH_NAMES)
def test_tags_and_trees_are_lists_in_any_format(form, tmp_path):
    words, tags, heads, relations = ["Zoë", "'s", '"'], ["PROPN", "PART", "PUNCT"], [0, 1, 1], ["root", "case", "punct"]
    data = WITH_NAMES[form](
        rows_of(tokens=[words] * 2, upos=[tags] * 2, head=[heads] * 2, deprel=[relations] * 2), tmp_path
    )
    for name, gold in (("tagging", []), ("universal_dependencies", [list(zip(relations, heads, strict=True))])):
        expected = DatasetReader.from_params(name).text_to_instance(words, tags, *gold)
        assert instances(name, data) == [expected.human_readable_dict()] * 2


@pytest.mark.parametrize("form", WITH_NAMES)
def test_questions_are_the_same_in_any_format(form, tiny, tmp_path):
    reader = DatasetReader.from_params({"type": "transformer_squad", "transformer_model_name": str(tiny("bert"))})
    answers = {"text": ["Ada"], "answer_start": [8]}
    rows = rows_of(id=["a", "b"], question=["who", "what"], context=["Ada was Ada"] * 2, answers=[answers] * 2)
    expected = [reader.text_to_instance(row["question"], row["context"], row["id"], [(8, "Ada")]) for row in rows]
    found = reader.read(WITH_NAMES[form](rows, tmp_path))
    assert [str(one.human_readable_dict()) for one in found] == [str(one.human_readable_dict()) for one in expected]


@pytest.mark.parametrize("form", [*WITH_NAMES, *LABELLED_LINES])
def test_init_s_sample_has_the_same_columns_in_each_format(form, tmp_path):
    data = (WITH_NAMES | LABELLED_LINES)[form](TASKS["classification"][2], tmp_path)
    columns = {name: list(map(str, values)) for name, values in FileSample(data).columns.items()}
    assert columns == {"text": TEXTS, "label": ["1", "0", "1"]}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
@pytest.mark.parametrize("form", ["TSV", "Parquet", "a workbook", "a JSON array"])
def test_a_pipe_is_read_as_the_file_that_is_sent_through_it(form, tmp_path):
    reader, _, rows = TASKS["classification"]
    content = WITH_NAMES[form](rows, tmp_path).read_bytes()
    os.mkfifo(pipe := tmp_path / "pipe")
    Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    assert instances(reader, pipe) == expected_of("classification")


def test_class_names_are_those_that_datasets_wrote(tmp_path):
    names = datasets.ClassLabel(names=["no", "yes"])
    features = datasets.Features(text=datasets.Value("string"), label=names, tags=datasets.Sequence(names))
    data = datasets.Dataset.from_list([{"text": "a", "label": 1, "tags": [0, 1]}], features)
    data.to_parquet(tmp_path / "data.parquet")
    for sample in (FileSample(data), FileSample(tmp_path / "data.parquet")):
        assert list(map(sample.class_names, features)) == [None, ["no", "yes"], ["no", "yes"]]


def test_rows_in_memory_need_neither_pandas_nor_datasets():
    code = """
import sys
from allentrain.data import DatasetReader
assert len(list(DatasetReader.from_params("csv").read({"text": "a", "label": "b"} for _ in range(2)))) == 2
assert not {"pandas", "datasets", "pyarrow"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


ROWS = [{"text": f"{word} café {n}", "label": label} for n in range(12) for label, word in enumerate(["bad", "good"])]


def config(data, **reader):
    embedder = {"token_embedders": {"tokens": {"embedding_dim": 4}}}
    return {
        "dataset_reader": {"type": "csv", **reader},
        "train_data_path": data,
        "validation_split": 0.25,
        "model": {"type": "basic_classifier", "text_field_embedder": embedder, "seq2vec_encoder": {"type": "boe"}},
        "data_loader": {"batch_size": 4, "shuffle": True},
        "trainer": {"optimizer": "adam", "num_epochs": 1},
    }


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    train_model(Params(config(str(table(ROWS, folder / "train.csv")))), folder / "run")
    return folder / "run"


@pytest.mark.parametrize("form", [*WITH_NAMES, *LABELLED_LINES])
def test_a_model_scores_and_predicts_any_format_alike(run, form, tmp_path):
    archive = load_archive(run)
    predictor = Predictor.from_archive(archive)
    data = (WITH_NAMES | LABELLED_LINES)[form](ROWS, tmp_path)
    assert evaluate_archive(archive, data) == evaluate_archive(archive, run.parent / "train.csv")
    # Nothing tells such lines from plain text.
    reader = archive.dataset_reader if form == "label first" else None
    assert list(predict_file(predictor, data, reader=reader)) == predictor.predict_batch_json(ROWS)


@pytest.mark.parametrize("form", ["CSV", "a workbook", "Parquet", "a JSON array", "rows", "a DataFrame", "a Dataset"])
def test_an_id_goes_with_its_prediction_and_no_label_is_needed(run, form, tmp_path):
    data = WITH_NAMES[form](rows_of(id=["x", "y", "z"], text=TEXTS), tmp_path)
    assert [result["id"] for result in predict_file(Predictor.from_archive(load_archive(run)), data)] == ["x", "y", "z"]


def with_class_names(rows):
    return datasets.Dataset.from_list(rows).cast_column("label", datasets.ClassLabel(names=["0", "1"]))


@pytest.mark.parametrize("form", [list, iter, pd.DataFrame, with_class_names])
def test_data_in_memory_trains_and_resumes_as_its_file_does(run, form, tmp_path, monkeypatch):
    monkeypatch.setenv("ALLENTRAIN_CACHE_ROOT", str(tmp_path / "cache"))
    train_model(Params(config(form(ROWS))), tmp_path / "run")
    model = train_model(Params(config(form(ROWS))), tmp_path / "run", recover=True)
    for name, weights in load_archive(run).model.state_dict().items():
        assert weights.equal(model.state_dict()[name])
    assert "café" not in json.dumps(json.loads((tmp_path / "run/config.json").read_text()), ensure_ascii=False)
    held_out = evaluate_archive(load_archive(tmp_path / "run"), form(ROWS), held_out=True)
    assert held_out == evaluate_archive(load_archive(run), run.parent / "train.csv", held_out=True)


@pytest.mark.skipif(not os.path.exists("/dev/stdin"), reason="no /dev/stdin")
def test_two_processes_train_on_standard_input_and_leave_no_copy(run, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(config("/dev/stdin")))
    (tmp_path / "temporary").mkdir()
    command = [sys.executable, "-m", "allentrain", "train", tmp_path / "config.json", "-s", tmp_path / "run"]
    environment = os.environ | {"TMPDIR": str(tmp_path / "temporary")}
    subprocess.run([*command, "--nproc", "2"], input=json_lines(ROWS), text=True, env=environment, check=True)
    assert load_archive(tmp_path / "run").model.vocab == load_archive(run).model.vocab
    assert not list((tmp_path / "temporary").rglob("*stdin"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_belongs_to_a_file_and_not_to_the_model(run, encoding, tmp_path):
    in_utf8 = run.parent / "train.csv"
    (own := tmp_path / "train.csv").write_text(in_utf8.read_text("utf-8"), encoding)
    train_model(Params(config(str(own), encoding=encoding)), tmp_path / "run")
    archive = load_archive(tmp_path / "run")
    expected = evaluate_archive(load_archive(run), in_utf8)
    assert evaluate_archive(archive.for_encoding(encoding), own) == evaluate_archive(archive, in_utf8) == expected
    with pytest.raises(DataError, match="--encoding"):
        evaluate_archive(archive, own)
    main(argv=["evaluate", str(run), str(own), "--encoding", encoding, "--output-file", str(tmp_path / "scores")])
    assert json.loads((tmp_path / "scores").read_text()) == expected


def test_a_runs_own_files_keep_their_encoding_and_later_ones_do_not_get_it(tmp_path):
    text = "text,label\n" + "".join(f"café {number},a\nbière {number},b\n" for number in range(20))
    (own := tmp_path / "own.csv").write_text(text, "cp1252")
    (later := tmp_path / "later.csv").write_text(text, "utf-8")
    run = tmp_path / "run"
    train_model(Params(config(str(own), encoding="cp1252") | {"validation_split": 0.25}), run)
    validated = json.loads((run / "metrics.json").read_text())["best_validation_loss"]
    archive = load_archive(run)
    assert evaluate_archive(archive, own, held_out=True)["loss"] == pytest.approx(validated)
    assert evaluate_archive(archive, later) == evaluate_archive(archive.for_encoding("cp1252"), own)
    main(argv=["fine-tune", str(run), str(later), "-s", str(tmp_path / "tuned")])
    assert load_archive(tmp_path / "tuned").model.vocab.get_token_to_index_vocabulary() == (
        archive.model.vocab.get_token_to_index_vocabulary()
    )
