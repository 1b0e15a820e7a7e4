"""`init --task` writes a config that trains, for every task."""

import json

import pytest

from allentrain.common import Params
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data import DatasetReader
from allentrain.experiments.starter import write_starter_config
from allentrain.predictors import Predictor
from allentrain.tasks import Task
from tests import samples

ROWS = range(40)


def lines(header, row):
    return header + "".join(f"{row(n)}\n" for n in ROWS)


def json_lines(row):
    return lines("", lambda n: json.dumps(row(n)))


def squad(answers):
    paragraphs = [{"context": f"Ada saw {n}", "qas": [{"id": n, "question": "who", "answers": answers}]} for n in ROWS]
    return json.dumps({"data": [{"paragraphs": paragraphs}]})


TREES = lines("", lambda n: f"1\tsee\t_\tVERB\t_\t_\t0\troot\t_\t_\n2\tw{n}\t_\tNOUN\t_\t_\t1\tobj\t_\t_\n")
TEXT = {"text": "see w1"}
# The task, the file's name and content, what its reader must have, an input, and a key of the prediction.
CASES = [
    ("parsing", "trees.conllu", TREES, {}, TEXT, "predicted_heads"),
    (
        "seq2seq",
        "phones.tsv",
        lines("", lambda n: f"ab{n}\ta b {n}"),
        {"header": False, "source_tokenizer": "character", "target_tokenizer": "whitespace"},
        TEXT,
        "predicted_tokens",
    ),
    (
        "seq2seq",
        "header.csv",
        lines("id,Target,Source\n", lambda n: f'{n},"yes, w{n}",see w{n}'),
        {"source_column": "Source", "target_column": "Target", "source_tokenizer": "words"},
        {"Source": "see w1"},
        "predicted_tokens",
    ),
    (
        "language_modeling",
        "text.txt",
        lines("", lambda n: f"We saw Ada in Oslo on the day {n}."),
        {},
        TEXT,
        "continuation",
    ),
    (
        "retrieval",
        "faq.csv",
        lines("id;answer;question\n", lambda n: f"{n};it is w{n};what is w{n}"),
        {"query_column": "question", "candidate_column": "answer"},
        {"question": "w1", "candidates": ["w1", "w2"]},
        "ranking",
    ),
    (
        "retrieval",
        "faq.jsonl",
        json_lines(lambda n: {"doc_id": f"d {n}", "asked": f"what is w{n}", "said": f"it is w{n}"}),
        {"query_key": "asked", "candidate_key": "said"},
        {"asked": "w1"},
        "query_vector",
    ),
    (
        "pairs",
        "signs.tsv",
        lines("left\tright\tsign\n", lambda n: f"we saw w{n}\tit is w{n}\t{'+-'[n % 2]}"),
        {"text_column": "left", "second_text_column": "right", "label_column": "sign"},
        {"left": "we saw", "right": "it is"},
        "label",
    ),
    (
        "pairs",
        "nli.jsonl",
        json_lines(lambda n: {"hypothesis": f"it is w{n}", "premise": f"we saw w{n}", "label": n % 3}),
        {"text_column": "premise", "second_text_column": "hypothesis", "label_column": "label"},
        {"premise": "we saw", "hypothesis": "it is"},
        "label",
    ),
    (
        "question_answering",
        "squad.json",
        squad([{"text": "Ada", "answer_start": 0}]),
        {},
        {"question": "who", "context": "Ada saw"},
        "best_span_str",
    ),
    (
        "vector_generation",
        "points.csv",
        lines("id,x,name,y\n", lambda n: f"{n},{n / 40},p{n},{n % 7}"),
        {"columns": ["x", "y"]},
        {"seed": 1},
        "sample",
    ),
]


@pytest.fixture
def init(tmp_path, tiny, monkeypatch):
    def write(task, name, content, **options):
        if task == "question_answering":
            monkeypatch.setattr("allentrain.tasks.question_answering.task.PRETRAINED_MODEL", tiny("distilbert"))
        (tmp_path / name).write_text(content)
        write_starter_config(tmp_path / name, tmp_path / "config.jsonnet", force=True, task=task, **options)
        return Params.from_file(tmp_path / "config.jsonnet")

    return write


@pytest.mark.parametrize(("task", "name", "content", "reader", "inputs", "key"), CASES, ids=[case[1] for case in CASES])
def test_a_starter_trains_validates_and_predicts(init, tmp_path, task, name, content, reader, inputs, key):
    params = init(task, name, content)
    assert params.params["dataset_reader"].items() >= reader.items()
    metric = params.params["trainer"]["validation_metric"][1:]
    _, metrics = samples.train(params.with_overrides({"trainer.num_epochs": 1}), tmp_path / "run")
    assert f"best_validation_{metric}" in metrics
    assert key in Predictor.from_path(tmp_path / "run").predict_json(inputs)


def test_every_built_in_task_has_a_starter():
    tasks = [Task.by_name(name) for name in Task.list_available()]
    built_in = [task for task in tasks if task.__module__.startswith("allentrain.tasks.")]
    assert len(built_in) >= 11
    assert [task for task in built_in if task.starter is Task.starter] == []


def test_the_labels_of_pairs_are_counted_in_the_whole_file(init, monkeypatch):
    monkeypatch.setattr("allentrain.data.formats.sample.SAMPLE_SIZE", 10)
    params = init("pairs", "sorted.csv", lines("premise,hypothesis,label\n", lambda n: f"a {n},b {n},c{n // 10}"))
    assert params.params["model"]["aggregate_feedforward"]["hidden_dims"][-1] == 4


@pytest.mark.parametrize("task", ["pairs", "retrieval", "seq2seq", None])
def test_the_columns_that_the_user_chooses_are_the_ones_read(init, task):
    table = lines("a,b,c,kind\n", lambda n: f"first {n},second {n},third {n},k{n % 2}")
    params = init(task, "three.csv", table, text_column="c", second_text_column="a")
    instance = next(DatasetReader.from_params(params["dataset_reader"]).read(params["train_data_path"]))
    words = [word for field in instance.values() for word in getattr(field, "words", ())]
    assert [word for word in words if word in ("first", "second", "third")] == ["third", "first"]


def test_a_file_with_unanswerable_questions_allows_no_answer(init):
    assert init("question_answering", "squad.json", squad([])).params["model"]["allow_no_answer"]


@pytest.mark.parametrize(
    ("task", "content", "options", "message"),
    [
        ("retrieval", lines("text,title,body\n", lambda n: f"x {n},y {n},z {n}"), {}, "--second-text-column"),
        ("retrieval", lines("query,passage,label\n", lambda n: f"x {n},y {n},{n % 2}"), {}, "seems to grade"),
        ("retrieval", "a,b\nx,y\n", {"text_column": "a", "second_text_column": "a"}, "chosen twice"),
        ("pairs", "a,b,label\nx,y,z\n", {"second_text_column": "bb"}, "Did you mean b"),
        ("pairs", "text,label\nx,y\n", {}, "a column of labels"),
        ("seq2seq", lines("text\n", lambda n: f"x {n}"), {}, "two columns"),
        ("vector_generation", lines("", lambda n: f"{n},{n}.5"), {}, "a header"),
        ("vector_generation", "x,y\n1,2\n3,4\n5,oops\n", {}, "line 4"),
        ("parsing", "text,label\nx,y\n", {}, "CoNLL-U"),
        ("language_modeling", "some text\n", {"label_column": "a"}, "--label-column means nothing"),
        ("language_modeling", "\n", {}, "data.csv: the file is empty"),
    ],
)
def test_a_file_that_does_not_suit_the_task_is_refused(init, tmp_path, task, content, options, message):
    with pytest.raises((DataError, ConfigurationError), match=message):
        init(task, "data.csv", content, **options)
    assert not (tmp_path / "config.jsonnet").exists()
