"""`init` takes each column for what it is, says so, and asks where it cannot tell."""

import csv
import io
import json
import logging
from pathlib import Path

import pytest

from allentrain.common import Params
from allentrain.common.checks import DataError
from allentrain.data import DatasetReader
from allentrain.experiments.inspection import count_instances
from allentrain.experiments.starter import write_starter_config

SIZE = 60


def table(header, row, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(
        ([header.split(",")] if header else []) + list(map(row, range(SIZE)))
    )
    return text.getvalue()


def json_lines(row):
    return "".join(json.dumps(row(n)) + "\n" for n in range(SIZE))


def labelled(*cells, name="label"):
    return table(f"text,{name}", lambda n: (f"we saw w{n}", cells[n % len(cells)]))


@pytest.fixture
def init(tmp_path):
    """Gives the model's type and the instances."""

    def run(data, **options):
        if isinstance(data, str):
            (tmp_path / "data.txt").write_text(data, encoding="utf-8")
            data = tmp_path / "data.txt"
        write_starter_config(data, tmp_path / "config.jsonnet", force=True, **options)
        config = Params.from_file(tmp_path / "config.jsonnet").params
        reader = DatasetReader.from_params(config["dataset_reader"])
        return config["model"]["type"], list(reader.read(config["train_data_path"]))

    return run


def words_of(instance):
    return " ".join(word for field in instance.values() for word in getattr(field, "words", ()) if word[0] != "@")


TEXTS = {
    "a date": (table("posted,text,label", lambda n: (f"Mon Apr 06 22:{n:02}:45 PDT 2009", f"w{n}", n % 2)), "w0"),
    "a date and no names": (table("when,said,y", lambda n: (f"3 May 2020 10:{n:02}", f"w{n}", n % 2)), "w0"),
    "pandas": (table(",text,label", lambda n: (n, f"we saw w{n}", n % 2)), "we saw w0"),
    "pandas twice": (table("Unnamed: 0,said,y", lambda n: (n, f"we saw w{n}", n % 2)), "we saw w0"),
    "no header": (table("", lambda n: (["ham", "spam"][n % 2], f"we saw w{n}"), "\t"), "we saw w0"),
    "long labels": (table("said,y", lambda n: (f"see w{n}", ["lost or stolen card", "top up"][n % 2])), "see w0"),
    "an address": (table("link,said,y", lambda n: (f"https://a.example/{n}", f"w{n}", n % 2)), "w0"),
    "a pair": (table("id,q2,q1,same", lambda n: (n, f"is it w{n}", f"we saw w{n}", n % 2)), "we saw w0 is it w0"),
    "a pair with ids": (
        table("id,qid1,qid2,question1,question2,is_duplicate", lambda n: (n, 7 * n, 9 * n, f"a {n}", f"b {n}", n % 2)),
        "a 0 b 0",
    ),
    "scored pairs": (table("", lambda n: (f"we saw w{n}", f"it is w{n}", n / 8)), "we saw w0 it is w0"),
    "a repeated premise": (
        json_lines(lambda n: {"premise": f"we saw w{n // 3}", "hypothesis": f"it is w{n}", "label": n % 3}),
        "we saw w0 it is w0",
    ),
}


@pytest.mark.parametrize("case", TEXTS)
def test_the_texts_are_found_and_no_row_is_lost(init, case):
    content, first = TEXTS[case]
    _, instances = init(content)
    assert (len(instances), words_of(instances[0])) == (SIZE, first)


LABELS = {
    "multi-hot": (labelled("[1,0,1]", "[0,1,0]"), ["0", "2"]),
    "two switches": (json_lines(lambda n: {"text": f"w{n}", "label": [n % 2, 1 - n % 2]}), ["1"]),
    "Python's lists": (labelled("['a', 'b']", "['a']", "[]"), ["a", "b"]),
    "ids": (labelled("3,17", "27", "2,3,8"), ["3", "17"]),
    "bars": (labelled("a|b", "a", "b"), ["a", "b"]),
    "columns": (table("id,text,a,b,c", lambda n: (f"x{n}", f"we saw w{n}", 1 - n % 2, n % 3 == 1, 1)), ["a", "c"]),
    "a comma in a name": (labelled("food, drink", "travel"), "food, drink"),
    "a gap": (labelled(*(n / 4 for n in range(1, SIZE)), "NA"), 0.25),
    "decimal commas": (labelled("2,5", "4", "0,05"), 2.5),
}


@pytest.mark.parametrize("case", LABELS)
def test_the_model_suits_the_labels(init, case):
    content, first = LABELS[case]
    model, instances = init(content)
    assert model == {list: "multi_label_classifier", str: "basic_classifier", float: "regressor"}[type(first)]
    assert instances[0]["label"].human_readable_repr() == first


@pytest.mark.parametrize(
    ("content", "question", "answer"),
    [
        (labelled("3,5", "4", "5"), "several labels or a number", {"task": "regression"}),
        (labelled("a/x;b", "a/x;c"), "several labels or one label", {"task": "classification"}),
        (labelled(*range(0, 6000, 100)), "amounts or classes", {"task": "regression"}),
        (labelled(*(n / 4 for n in range(1, SIZE)), "oops"), "line 61.*--skip-bad", {"skip_bad_records": True}),
        (table("text,a,b", lambda n: (f"w{n}", n % 2, n % 3 // 2)), "list the columns: a,b", {"label_column": "a,b"}),
        (table("asked,notes,y", lambda n: (f"a {n}", f"b {n}", n % 2)), "--second-text", {"text_column": "0"}),
        (
            table("question,answer", lambda n: (f"is it w{n}", f"it is w{n}")),
            "no column of labels",
            {"task": "retrieval"},
        ),
        (table("", lambda n: (f"x{n}", f"y{n}")), "--no-header", {"header": False, "task": "seq2seq"}),
        (table("text,y", lambda n: (f"is it w{n}", f"it is w{n}")), "hardly repeat", {"task": "seq2seq"}),
        (table("text", lambda n: [f"we saw w{n}"]), "no labels", {"task": "language_modeling"}),
        (
            json_lines(lambda n: {"text": f"Ada saw {n}", "label": [[0, 3, "PER"]], "kind": n % 2}),
            "character offsets",
            {"label_column": "kind"},
        ),
    ],
)
def test_it_asks_where_two_readings_are_plausible(init, content, question, answer):
    with pytest.raises(DataError, match=f"(?s){question}"):
        init(content)
    assert init(content, **answer)[1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [("text,label\n", "a header and no rows"), (table("text,label", lambda n: ("", n % 2)), "seems to hold texts")],
)
def test_a_file_with_nothing_to_learn_from_is_refused(init, content, cause):
    with pytest.raises(DataError, match=cause):
        init(content)


def test_it_says_what_became_of_every_column(init, caplog):
    with caplog.at_level(logging.INFO, "allentrain"):
        init(table(",title,text,day,label", lambda n: (n, f"on w{n}", f"we saw w{n}", "2020-01-02", n % 2)))
    assert [line for line in caplog.text.splitlines() if line.startswith("Column")] == [
        "Column 0: left out, as it has no name and is empty or an index.",
        "Column 'title': left out. To read it as a second text, name it with --second-text-column.",
        "Column 'text': the text.",
        "Column 'day': left out.",
        "Column 'label': the label.",
    ]


def test_a_file_of_copies_is_validated_with_a_warning(init, tmp_path, caplog):
    init(table("text,label", lambda n: (f"w{n % 2}", n % 2)))
    assert count_instances(Params.from_file(tmp_path / "config.jsonnet"))["validation"] == SIZE / 10
    assert "too good" in caplog.text


def test_the_flags_reach_the_config(command):
    Path("data.csv").write_text(table("", lambda n: (f"x{n}", f"y{n}", f"k{n}")))
    command("init", "data.csv", "--no-header", "--text-column", "1", "--label-column", "2")
    assert command("count-instances", "config.jsonnet").items() >= {"train": 54, "validation": 6}.items()


@pytest.mark.parametrize(
    ("path", "model", "size"),
    [
        ("banking77/train.csv", "basic_classifier", 10003),
        ("banking77_few_shot/train_5", "basic_classifier", 385),
        ("banking77_few_shot/train_10", "basic_classifier", 770),
        ("snli_cad/train.tsv", "decomposable_attention", 1666),
        ("stsb/stsb-en-train.csv", "regressor", 5749),
        ("stsb/stsb-en-dev.csv", "regressor", 1500),
        ("stsb/stsb-en-test.csv", "regressor", 1379),
        ("g2p_sigmorphon2021/medium/fre_train.tsv", "simple_seq2seq", 8000),
        ("g2p_sigmorphon2021/medium/fre_dev.tsv", "simple_seq2seq", 1000),
        ("g2p_sigmorphon2021/medium/fre_test.tsv", "simple_seq2seq", 1000),
        ("tinyshakespeare/input.txt", "language_model", None),
    ],
)
def test_public_data_needs_no_flags(init, shared, path, model, size):
    found, instances = init(shared / "data" / path)
    assert found == model
    assert size in (None, len(instances))


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("litbank", "brat"),
        ("litbank/158_emma_brat.ann", "brat"),
        ("litbank/158_emma_brat.txt", "brat"),
        ("semeval2010_task8/TRAIN_FILE.TXT", "relations"),
    ],
)
def test_data_of_a_task_that_we_lack_is_named(init, shared, path, name):
    with pytest.raises(DataError, match=f"this is .*{name}"):
        init(shared / "data" / path)
