"""How much a prediction shows, and how much is held to show it."""

import json
import tracemalloc
from itertools import count

import pytest

from allentrain.commands import main
from allentrain.common.checks import ConfigurationError
from allentrain.data import DatasetReader, Vocabulary
from allentrain.data.data_loaders import SimpleDataLoader
from allentrain.evaluation import evaluate
from allentrain.models import Model, load_archive
from allentrain.predictors import Predictor, TextClassifierPredictor, predict_file
from tests import samples
from tests.migration.test_archives import as_allennlp_s
from tests.tasks.test_models import config, files  # noqa: F401

BAG = {
    "type": "basic_classifier",
    "text_field_embedder": {"token_embedders": {"tokens": {"embedding_dim": 4}}},
    "seq2vec_encoder": {"type": "boe"},
}


@pytest.mark.parametrize(
    ("model", "usual", "raw"),
    [
        ("basic_classifier", {"label", "probabilities"}, {"logits", "probs", "token_ids", "tokens"}),
        ("simple_tagger", {"text", "words", "tags", "entities"}, {"logits", "class_probabilities", "mask"}),
        ("crf_tagger", {"text", "words", "tags", "entities"}, {"logits", "mask"}),
    ],
)
def test_raw_outputs_are_shown_only_when_asked(archives, model, usual, raw):
    assert Predictor.from_path(archives[model]).predict("Oslo").keys() == usual
    assert Predictor.from_path(archives[model], raw_outputs=True).predict("Oslo").keys() == usual | raw


def test_allennlp_s_archives_and_users_classes_keep_their_raw_outputs(data, tmp_path):
    class Own(TextClassifierPredictor):
        pass

    characters = "model.text_field_embedder.token_embedders.characters.embedding.vocab_namespace"
    samples.train(
        samples.config(data, overrides={characters: "token_characters", "trainer": "no_op"}), tmp_path / "run"
    )
    archive = load_archive(tmp_path / "run")
    assert "logits" not in Predictor.from_archive(archive).predict("Oslo")
    assert "logits" in Own(archive.model, archive.dataset_reader).predict("Oslo")
    assert "logits" in Predictor.from_path(as_allennlp_s(tmp_path / "run/model.tar.gz", tmp_path / "old")).predict("a")
    archive.model.__class__ = type("OwnModel", (type(archive.model),), {})
    assert "logits" in Predictor.from_archive(archive).predict("Oslo")


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_the_commands_take_top_k_and_raw_outputs(command, archives, data, tmp_path):
    def lines(*flags):
        option = "--output-file" if command == "predict" else "--predictions-output-file"
        arguments = [command, archives["basic_classifier"], data / "dev.jsonl", option, tmp_path / "out", *flags]
        main(argv=list(map(str, arguments)))
        return list(map(json.loads, (tmp_path / "out").read_text().splitlines()))

    for usual, best in zip(lines(), lines("--top-k", "1", "--raw-outputs"), strict=True):
        assert best["probabilities"] == {usual["label"]: max(usual["probabilities"].values())}
        assert ("logits" in usual, "logits" in best) == (False, True)


def test_top_k_cuts_beams_but_not_the_labels_that_reach_the_threshold(config, tmp_path):  # noqa: F811
    samples.train(config("seq2seq", {"trainer": "no_op"}), tmp_path / "beams")
    usual, best = (Predictor.from_path(tmp_path / "beams", top_k=k).predict("we saw") for k in (None, 1))
    assert (len(usual["beams"]), best["beams"], best["scores"]) == (2, usual["beams"][:1], usual["scores"][:1])
    samples.train(config("multi_label", {"trainer": "no_op", "model.threshold": 0.001}), tmp_path / "labels")
    usual, best = (Predictor.from_path(tmp_path / "labels", top_k=k).predict("we saw") for k in (None, 1))
    assert (best["labels"], len(best["probabilities"])) == (list(usual["probabilities"]), 1)


def test_top_k_is_refused_where_it_would_do_nothing(archives):
    with pytest.raises(ConfigurationError, match="ranks no labels"):
        Predictor.from_path(archives["simple_tagger"], top_k=2)


def classifier_of(labels):
    vocab = Vocabulary(tokens_to_add={"tokens": ["a"], "labels": list(map(str, range(labels)))})
    return Model.from_params(BAG, vocab=vocab), DatasetReader.from_params("text_classification_json")


def test_with_many_labels_only_a_batch_of_predictions_is_held():
    model, reader = classifier_of(10_000)
    made = count()

    class Endless(DatasetReader):
        def _read(self, file_path):
            return (reader.text_to_instance("a") for _ in made)

    predictor = Predictor(model, reader)
    predictor.batch_size = 16
    assert len(next(predict_file(predictor, "", reader=Endless()))["probabilities"]) == 10_000
    assert next(made) == 16


def test_evaluate_does_not_hold_the_predictions_that_it_writes(tmp_path):
    model, reader = classifier_of(100)
    loader = SimpleDataLoader([reader.text_to_instance("a", "1") for _ in range(600)], 4, vocab=model.vocab)
    evaluate(model, loader)
    tracemalloc.start()
    try:
        evaluate(model, loader, predictions_output_file=tmp_path / "out")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < (tmp_path / "out").stat().st_size / 2
