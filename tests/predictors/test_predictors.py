import json
from itertools import count, islice

import pytest
import torch

from allentrain.common.checks import DataError
from allentrain.data import DatasetReader, Instance
from allentrain.data.fields import TensorField
from allentrain.models import Model
from allentrain.predictors import Predictor, predict_file
from tests import samples

TEXTS = [
    "we saw Grace Hopper near the Rio de Janeiro today with a",
    "Oslo",
    "",
    "I saw  Ada",
    "Averyveryverylongword I",
]


def assert_close(actual, expected):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        actual, expected = [actual[key] for key in expected], list(expected.values())
    if isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair)
    else:
        assert actual == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("model", samples.MODELS)
def test_a_prediction_does_not_depend_on_its_batch_mates(archives, model):
    predictor = Predictor.from_path(archives[model])
    assert_close(predictor.predict_batch_json([{"text": text} for text in TEXTS]), list(map(predictor.predict, TEXTS)))


def test_a_classifier_names_its_probabilities(archives):
    result = Predictor.from_path(archives["basic_classifier"]).predict("we saw Oslo")
    assert result["label"] == "LOC"
    assert list(result["probabilities"]) == ["LOC", "PER"]
    assert sum(result["probabilities"].values()) == pytest.approx(1)


@pytest.mark.parametrize("model", ["simple_tagger", "crf_tagger"])
def test_entities_slice_the_text_as_it_was_given(archives, model):
    predictor = Predictor.from_path(archives[model])
    assert predictor.predict("  we saw\tNew  York today")["entities"] == [
        {"label": "LOC", "text": "New  York", "start": 9, "end": 18}
    ]
    assert predictor.predict_json({"tokens": ["we", "saw", "Ada"]})["entities"] == [
        {"label": "PER", "text": "Ada", "start": 7, "end": 10}
    ]


def test_the_default_predictor_serves_any_model():
    class Numbers(DatasetReader):
        def text_to_instance(self, values: list[float], scale: float = 1.0):
            return Instance({"x": TensorField(torch.tensor(values) * scale)})

    class Total(Model):
        def forward(self, x):
            return {"total": x.sum(1)}

    predictor = Predictor(Total(None), Numbers())
    predictor._model.vocab = samples.Line().vocab
    inputs = [{"values": [1.0, 2.0]}, {"values": [4.0], "scale": 2}]
    assert predictor.predict_batch_json(inputs) == [{"total": 3}, {"total": 8}]


def test_a_file_keeps_its_order_and_a_bad_line_spoils_no_other(archives, tmp_path):
    predictor = Predictor.from_path(archives["crf_tagger"])
    predictor.batch_size = 2
    texts = [TEXTS[row % len(TEXTS)] + f" {row}" for row in range(70)]
    lines = [json.dumps({"text": text}).encode() for text in texts]
    bad = {3: b"{oops", 31: b'{"text": 5}', 32: b'{"text": "\xff"}', 69: b"[]"}
    (tmp_path / "in").write_bytes(b"\r\n".join(bad.get(row, line) for row, line in enumerate(lines)))
    results = [
        each.line if isinstance(each, DataError) else each["text"] for each in predict_file(predictor, tmp_path / "in")
    ]
    assert results == [row + 1 if row in bad else text for row, text in enumerate(texts)]


def test_predictions_stream(archives):
    predictor = Predictor.from_path(archives["basic_classifier"])

    class Endless(DatasetReader):
        def _read(self, file_path):
            return (predictor._dataset_reader.text_to_instance("Oslo") for _ in count())

    assert [each["label"] for each in islice(predict_file(predictor, "", reader=Endless()), 2)] == ["LOC", "LOC"]


def test_the_training_format_needs_no_labels(archives, tmp_path):
    predictor = Predictor.from_path(archives["crf_tagger"])
    (tmp_path / "in.conll").write_text("we\nsaw\nOslo\n\nAda\n")
    results = predict_file(predictor, tmp_path / "in.conll", reader=predictor._dataset_reader)
    assert [each["tags"] for each in results] == [["O", "O", "B-LOC"], ["B-PER"]]
