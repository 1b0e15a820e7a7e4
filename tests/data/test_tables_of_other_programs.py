"""What R, Orange, NumPy, databases and `datasets` save reads as a clean file does."""

# ruff: noqa: F811
import json
import re

import datasets
import numpy as np
import pandas as pd
import pytest

from allentrain.common.checks import DataError
from allentrain.data import DatasetReader
from allentrain.experiments import evaluate_archive
from allentrain.models import load_archive
from allentrain.predictors import predict_file
from tests.experiments.workbench.test_init_on_users_files import (  # noqa: F401
    SIZE,
    init,
    json_lines,
    labelled,
    table,
    words_of,
)
from tests.predictors.test_records import echo

ROWS = [(f"we saw w{n}", "ab"[n % 2]) for n in range(SIZE)]


def lines(top, form):
    return top + "".join(form.format(n=n + 1, text=text, label=label) + "\n" for n, (text, label) in enumerate(ROWS))


def labels_of(instances):
    return [instance["label"].human_readable_repr() for instance in instances]


TABLES = {
    "Orange": lines("label\ttext\nd\tstring\nclass\tmeta include=True\n\t\n", "{label}\t{text}"),
    "Orange with values": lines("label\ttext\na b\tstring\nclass\t\n", "{label}\t{text}"),
    "a blank line": lines("label\ttext\n\n", "{label}\t{text}"),
    "R": lines('"text" "label"\n', '"{n}" "{text}" "{label}"'),
    "R with no row names": lines('"text" "label"\n', '"{text}" "{label}"'),
    "R with commas": lines('"text","label"\n', '"{n}","{text}","{label}"'),
    "R with tabs": lines("text\tlabel\n", "{n}\t{text}\t{label}"),
    "default names": lines("v1,v2,\n", "{label},{text},"),
    "a spare comma": lines('"id","text","label"\n', '"{n}","{text}","{label}",'),
    "ratings in a list": lines("label\tsaid\tvotes\n", "{label}\t{text}\t[1, 2, 3, 4, 5, 6, {n}]"),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_gives_its_rows_and_no_others(init, name):
    _, instances = init(TABLES[name])
    assert list(zip(map(words_of, instances), labels_of(instances), strict=True)) == ROWS


LISTS = {
    "NumPy's strings": lambda labels: str(list(np.array(labels))),
    "an array": lambda labels: repr(np.array(labels, dtype=object)),
    "R": lambda labels: f"c({json.dumps(labels)[1:-1]})" if len(labels) > 1 else labels[0],
    "a database": lambda labels: "{" + ",".join(labels) + "}",
    "switches by name": lambda labels: str({name: float(name in labels) for name in "abc"}),
    "no delimiter": lambda labels: "".join(f"<{label}>" for label in labels),
    "spaces": " ".join,
}


@pytest.mark.parametrize("name", LISTS)
def test_printed_lists_give_their_items(init, name):
    lists = [["a"], ["b"], ["c"], ["a"], ["a", "b"], ["b", "c"], ["a", "c"]]
    model, instances = init(labelled(*map(LISTS[name], lists), name="tags"))
    assert model == "multi_label_classifier"
    assert [[label.strip("<>") for label in labels] for labels in labels_of(instances)[:7]] == lists


def test_labels_of_several_words_stay_whole(init):
    cells = ["good", "bad", "very good", "very bad", "not good", "not bad"]
    assert labels_of(init(labelled(*cells))[1])[:6] == cells


def test_a_set_in_memory_is_a_list():
    reader = DatasetReader.from_params({"type": "csv", "label_type": "multiple"})
    assert labels_of(reader.read(pd.DataFrame({"text": ["x"], "label": [{"b", "a"}]}))) == [["a", "b"]]


def test_percentages_are_numbers(init):
    model, instances = init(labelled("21%", "5%", "12.5 %", name="score"))
    assert model == "regressor"
    assert labels_of(instances)[:3] == pytest.approx([0.21, 0.05, 0.125])


def with_classes(labels, feature, **columns):
    data = datasets.Dataset.from_dict({"text": ["we saw it"] * len(labels), **columns, "label": labels})
    return data.cast_column("label", feature)


NO_OR_YES = datasets.ClassLabel(names=["no", "yes"])


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (with_classes([1, 0], NO_OR_YES), ["yes", "no"]),
        (with_classes([1, 0], NO_OR_YES, text_pair=["so did we"] * 2), ["yes", "no"]),
        (with_classes([1, 0], datasets.ClassLabel(names=["1", "2"])), ["2", "1"]),
        (with_classes([[0, 1], [1]], datasets.Sequence(NO_OR_YES)), [["no", "yes"], ["yes"]]),
    ],
)
def test_init_takes_the_names_of_classes(init, tmp_path, data, expected):
    data.to_parquet(tmp_path / "data.parquet")
    assert labels_of(init(tmp_path / "data.parquet")[1]) == expected


def test_named_classes_are_read_from_numbers_names_and_another_order():
    reader = DatasetReader.from_params({"type": "csv", "label_names": ["yes", "no"]})
    assert labels_of(reader.read([{"text": "x", "label": label} for label in (0, "1", "no")])) == ["yes", "no", "no"]
    assert labels_of(reader.read(with_classes([1, 0], NO_OR_YES))) == ["yes", "no"]
    with pytest.raises(DataError, match="the label 2 has no name"):
        list(reader.read([{"text": "x", "label": 2}]))


def test_without_label_names_classes_stay_numbers_and_minus_one_is_none():
    reader = DatasetReader.from_params({"type": "csv", "skip_bad_records": True})
    assert labels_of(reader.read(with_classes([1, -1, 0], NO_OR_YES))) == ["1", "0"]


@pytest.mark.parametrize(("cells", "marks"), [(["a", "b", "NA"], ["NA"]), ([0, 1, 2, -1], ["-1"]), ([-1, 0, 1], [])])
def test_init_points_out_a_label_that_may_mean_none(init, caplog, cells, marks):
    init(labelled(*cells))
    assert re.findall(r"'(\S+)' in 'label' is taken for a label", caplog.text) == marks


FRAME = pd.DataFrame(ROWS, columns=["text", "label"])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (json.dumps(FRAME.to_dict("list")), "one JSON object"),
        *((FRAME.to_json(orient=orient), "one JSON object") for orient in ("split", "index", "table")),
        (json_lines(lambda n: {"translation": {"en": f"we saw {n}", "de": f"wir sahen {n}"}}), "with 'en' and 'de'"),
        (table("tweet,target,stance", lambda n: (f"we saw w{n}", "xyz"[n % 3], "ab"[n % 2])), "'target' or 'stance'"),
        (labelled("a", "b", "c", "a b", "b c", "c a"), "several labels or one label"),
    ],
)
def test_init_names_what_it_cannot_take(init, data, cause):
    with pytest.raises(DataError, match=cause):
        init(data)


BY_NUMBER = {"text_column": 0, "label_column": 1, "header": False}


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (TABLES["Orange"], {}),
        (TABLES["R"], {}),
        (lines("id\ttext\n", "{n}\t{text}"), {}),
        (lines("", "{text};{label}"), BY_NUMBER),
        (lines("", "{text}\t{label}"), BY_NUMBER),
        (lines("", "{n} {text}"), {"label_first": True}),
        (lines("", "{text}"), {"label_first": True}),
    ],
)
def test_predict_finds_the_texts_of_a_table_under_any_name(tmp_path, content, keys):
    (tmp_path / "data.txt").write_text(content)
    results = predict_file(echo({"type": "csv", **keys}), tmp_path / "data.txt")
    assert [" ".join(result["tokens"]) for result in results if result["tokens"]] == [text for text, _ in ROWS]


@pytest.mark.parametrize("keys", [{}, BY_NUMBER])
def test_predict_takes_prose_with_commas_as_it_stands(tmp_path, keys):
    (tmp_path / "data.txt").write_text("text, please\nyes, please\nno, thanks\n")
    results = predict_file(echo({"type": "csv", **keys}), tmp_path / "data.txt")
    assert [len(result["tokens"]) for result in results] == [3, 3, 3]


def test_a_text_that_spills_into_nameless_columns_is_not_cut_short(tmp_path):
    path = tmp_path / "saved.csv"
    reader = DatasetReader.from_params({"type": "csv"})
    path.write_text(lines("label,text,,\n", "{label},{text},,") + "a,well,then,\n")
    with pytest.raises(DataError, match="double quotes"):
        list(reader.read(path))
    path.write_text(lines("label,text,,\n", "{label},{text},a note,"))
    assert len(list(reader.read(path))) == SIZE


def test_numbers_in_place_of_the_models_names_are_refused_and_do_not_score_zero(archives):
    archive = load_archive(archives["basic_classifier"])
    with pytest.raises(DataError, match="label_names"):
        evaluate_archive(archive, [{"text": "we saw Ada", "label": number} for number in (0, 1)])
    assert evaluate_archive(archive, [{"text": "Ada", "label": label} for label in (7, "PER")])["accuracy"] <= 0.5


def test_a_file_of_quite_other_labels_is_refused_and_does_not_score_zero(archives):
    rows = [{"text": "we saw Ada", "label": label} for label in ("NOUN", "VERB") * 30]
    with pytest.raises(DataError, match="knows none of the labels"):
        evaluate_archive(load_archive(archives["basic_classifier"]), rows)
