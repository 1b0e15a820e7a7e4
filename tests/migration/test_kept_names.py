"""Names that nothing here calls, and that are kept because AllenNLP's projects do."""

import sys
from itertools import islice
from pathlib import Path

import pytest

from allentrain.archives.loading import Archive
from allentrain.common import Params, util
from allentrain.common.checks import ConfigurationError
from allentrain.common.file_utils import json_lines_from_file, read_set_from_file
from allentrain.data import DatasetReader, Vocabulary
from allentrain.data.fields import LabelField
from allentrain.models import Model
from allentrain.predictors import Predictor


@pytest.fixture
def archive():
    vocab = Vocabulary()
    vocab.add_tokens_to_namespace(["good", "film"], "tokens")
    vocab.add_tokens_to_namespace(["yes", "no"], "labels")
    config = {
        "type": "basic_classifier",
        "text_field_embedder": {"token_embedders": {"tokens": {"type": "embedding", "embedding_dim": 4}}},
        "seq2vec_encoder": {"type": "boe", "embedding_dim": 4},
    }
    model = Model.from_params(Params(config), vocab=vocab).eval()
    reader = DatasetReader.from_params(Params({"type": "text_classification_json"}))
    return Archive(model, Params({}), reader, reader, {})


@pytest.fixture
def predictor(archive):
    return Predictor.by_name("text_classifier")(archive.model, archive.dataset_reader)


def test_params_pop_numbers_and_truths_written_as_text():
    params = Params({"rate": "0.5", "on": "true", "off": "false", "unclear": "yes"})
    assert params.pop_float("rate") == 0.5
    assert params.pop_float("absent", None) is None
    assert params.pop_bool("on") is True
    assert params.pop_bool("off") is False
    with pytest.raises(ConfigurationError, match="true or false"):
        params.pop_bool("unclear")


def test_a_file_reads_as_json_lines_or_as_a_set(tmp_path):
    (tmp_path / "rows.jsonl").write_text('{"a": 1}\n\n[2]\n')
    (tmp_path / "words.txt").write_text("b \na\nb\n")
    assert list(json_lines_from_file(tmp_path / "rows.jsonl")) == [{"a": 1}, [2]]
    assert read_set_from_file(tmp_path / "words.txt") == {"a", "b"}


def test_an_iterator_is_lazy_and_a_list_is_not():
    assert util.is_lazy(iter([1]))
    assert not util.is_lazy([1])


def test_shuffling_keeps_every_item_and_reads_only_a_pool_ahead():
    shuffled = list(util.shuffle_iterable(range(200), pool_size=10))
    assert shuffled != sorted(shuffled) == list(range(200))
    assert all(item < position + 10 for position, item in enumerate(shuffled))


def test_cycling_starts_a_new_iterator_each_time():
    rounds = iter([[1, 2], [3], [4, 5]])
    assert list(islice(util.cycle_iterator_function(lambda: next(rounds)), 5)) == [1, 2, 3, 4, 5]


def test_noise_stays_within_its_share_of_each_value():
    noisy = util.add_noise_to_dict_values(dict.fromkeys(range(50), 100.0), 0.1)
    assert len(set(noisy.values())) > 1
    assert list(noisy.values()) == pytest.approx([100] * 50, abs=10)


def test_the_folder_and_the_python_path_are_put_back(tmp_path):
    before = Path.cwd(), list(sys.path)
    with util.pushd(tmp_path), util.push_python_path(tmp_path):
        assert Path.cwd() == Path(sys.path[0]) == tmp_path.resolve()
    assert (Path.cwd(), sys.path) == before


@pytest.mark.parametrize("freeze", [True, False])
def test_an_extracted_module_is_frozen_if_asked(archive, freeze):
    module = archive.extract_module("_text_field_embedder", freeze)
    assert module is archive.model.get_submodule("_text_field_embedder")
    assert {weight.requires_grad for weight in module.parameters()} == {not freeze}
    with pytest.raises(ConfigurationError, match="no module absent"):
        archive.extract_module("absent")


def test_a_modules_output_is_captured_only_inside_the_block(archive, predictor):
    with predictor.capture_model_internals("_seq2vec_encoder") as internals:
        predictor.predict_json({"text": "good film"})
    predictor.predict_json({"text": "film"})
    [captured] = internals.values()
    [vectors] = archive.extract_module("_text_field_embedder").parameters()
    ids = [archive.model.vocab.get_token_index(word) for word in ("good", "film")]
    assert captured["output"][0] == pytest.approx(vectors[ids].sum(0).tolist())


def test_a_subclass_labels_an_input_by_the_models_outputs(archive, predictor):
    class Labelling(Predictor):
        def predictions_to_labeled_instances(self, instance, outputs):
            instance.add_field("label", LabelField(outputs["label"]), archive.model.vocab)
            return [instance]

    [instance] = Labelling(archive.model, archive.dataset_reader).json_to_labeled_instances({"text": "good film"})
    assert instance["label"].label == predictor.predict_json({"text": "good film"})["label"]


def test_gradients_for_interpretation_are_refused(predictor):
    with pytest.raises(ConfigurationError, match=r"(?i)interpret"):
        predictor.get_gradients([])
