"""A cell of labels reads as its writer meant, or is refused with the way on."""

import csv
import json

import numpy as np
import pytest

from allentrain.common.checks import DataError
from allentrain.data import DatasetReader

SEVERAL = {"label_type": "multiple"}


@pytest.fixture
def labels_of(tmp_path):
    def read(cells, **keys):
        with (tmp_path / "data.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("text", "label"), *(("words", cell) for cell in cells)])
        instances = DatasetReader.from_params({"type": "csv", **keys}).read(str(tmp_path / "data.csv"))
        return [instance["label"].human_readable_repr() for instance in instances]

    return read


@pytest.mark.parametrize("write", [json.dumps, repr, lambda labels: str(np.array(labels))])
@pytest.mark.parametrize("labels", [["a"], ["a, b", "it's", 'say "é"', "c\\d"], [3, 17], [0, 1], []])
def test_a_list_comes_back_as_it_was_printed(labels_of, write, labels):
    assert labels_of([write(labels)], **SEVERAL) == [list(map(str, labels))]


@pytest.mark.parametrize("cell", ["[0,1,1]", "[0 1 1]", "[0. 1. 1.]", "0,1,1", "0 1 1", "[False, True, True]"])
def test_zeros_and_ones_switch_labels_on(labels_of, cell):
    assert labels_of([cell, ""], **SEVERAL) == [["1", "2"], []]
    assert labels_of([cell], **SEVERAL, label_names=["a", "b", "c"]) == [["b", "c"]]


@pytest.mark.parametrize(
    ("cells", "keys", "way_on", "meant"),
    [
        (["[1, 1]"], SEVERAL, {"multi_hot": True}, ["0", "1"]),
        (["[0, 1]"] * 10, SEVERAL, {"multi_hot": True}, ["1"]),
        (["[3, 7]", "[1, 1, 0]"], SEVERAL, {"multi_hot": False}, ["1", "0"]),
        (["a|b", "a", "b", "a|b"], SEVERAL, {"label_delimiter": "|"}, ["a", "b"]),
        (["['a', 'b']"], {}, SEVERAL, ["a", "b"]),
        (["1.1", "1.10"], {}, {"allow_similar_labels": True}, "1.10"),
    ],
)
def test_a_cell_with_two_readings_is_refused_until_a_key_chooses(labels_of, cells, keys, way_on, meant):
    with pytest.raises(DataError, match=next(iter(way_on))):
        labels_of(cells, **keys, skip_bad_records=True)
    assert labels_of(cells, **keys | way_on)[-1] == meant


def test_a_short_row_of_switches_is_a_bad_record(labels_of):
    with pytest.raises(DataError, match="line 3: a 0 or a 1 is needed for each of 4"):
        labels_of(["[0,1,0,0]", "[0,1,0]"], **SEVERAL)


def test_spellings_of_one_label_are_read_as_the_first(labels_of):
    cells = ["1.0", "1", "+1", "caf\u00e9", "cafe\u0301", "0.5", ".50", "02", "[spam]"]
    assert labels_of(cells) == ["1.0"] * 3 + ["caf\u00e9"] * 2 + ["0.5"] * 2 + ["02", "[spam]"]
