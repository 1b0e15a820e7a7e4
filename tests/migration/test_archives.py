"""AllenNLP's archives are read with its own defaults."""

import json
import tarfile

import pytest
import torch

from allentrain.experiments import evaluate_archive
from allentrain.models import load_archive
from allentrain.nn.weights import read_weights
from allentrain.predictors import Predictor, predict_file
from tests import pretrained, samples


@pytest.mark.parametrize("name", ["classifier_cnn", "classifier_gru", "tagger_crf"])
def test_its_archives_give_their_recorded_predictions_and_metrics(name, shared):
    folder = shared / "allennlp/archives" / name
    archive, (path,) = load_archive(folder / "model.tar.gz"), folder.glob("input.*")
    recorded = map(json.loads, (folder / "predictions.jsonl").read_text().splitlines())
    predictions = predict_file(Predictor.from_archive(archive), path, reader=archive.dataset_reader)
    for ours, theirs in zip(predictions, recorded, strict=True):
        assert [ours.get(key) for key in ("label", "tags")] == [theirs.get(key) for key in ("label", "tags")]
        torch.testing.assert_close(torch.tensor(ours["logits"]), torch.tensor(theirs["logits"]), atol=1e-4, rtol=0)
    expected, metrics = json.loads((folder / "metrics.json").read_text()), evaluate_archive(archive, path)
    assert {key: metrics[key] for key in expected} == pytest.approx(expected, abs=1e-6)


def as_allennlp_s(archive, folder, **more_weights):
    with tarfile.open(archive) as file:
        file.extractall(folder, [each for each in file if not each.name.startswith("pretrained")], filter="data")
    torch.save(read_weights(folder / "weights.safetensors") | more_weights, folder / "weights.th")
    (folder / "weights.safetensors").unlink()
    (folder / "meta.json").write_text('{"version": "2.10.1"}')
    return folder


def words(archive):
    return archive.dataset_reader.text_to_instance("Don't")["tokens"].human_readable_repr()


@pytest.fixture
def classifier(data, tmp_path):
    characters = "model.text_field_embedder.token_embedders.characters.embedding.vocab_namespace"
    samples.train(samples.config(data, overrides={characters: "token_characters"}), tmp_path / "run")
    return tmp_path / "run/model.tar.gz"


def test_each_archive_is_read_with_the_tokenizer_that_was_its_default(classifier, tmp_path):
    assert load_archive(classifier).meta["defaults"]["tokenizer"] == "words"
    assert words(load_archive(classifier)) == ["Don", "'", "t"]
    assert words(load_archive(as_allennlp_s(classifier, tmp_path / "theirs"))) == ["Do", "n't"]


def test_training_further_keeps_those_defaults_and_makes_an_archive_that_stands_alone(classifier, data, tmp_path):
    theirs = as_allennlp_s(classifier, tmp_path / "theirs")
    start = {"type": "from_archive", "archive_file": str(theirs)}
    params = samples.config(data, overrides={"model": start, "trainer": "no_op"})
    samples.train(
        params.with_overrides({"vocabulary": {"type": "extend", "directory": f"{theirs}/vocabulary"}}),
        tmp_path / "next",
    )
    theirs.rename(tmp_path / "gone")
    archive = load_archive(tmp_path / "next")
    assert words(archive) == ["Do", "n't"]
    torch.testing.assert_close(archive.model.state_dict(), load_archive(classifier).model.state_dict())


def test_a_transformer_s_archive_names_its_pretrained_model(data, tiny, tmp_path):
    samples.train(pretrained.classifier(data, tiny("bert")), tmp_path / "run")
    positions = "_text_field_embedder.token_embedder_tokens.transformer_model.embeddings.position_ids"
    theirs = as_allennlp_s(tmp_path / "run/model.tar.gz", tmp_path / "theirs", **{positions: torch.arange(9)})
    ours = Predictor.from_path(tmp_path / "run", raw_outputs=True)
    assert Predictor.from_path(theirs).predict("Ada") == ours.predict("Ada")
