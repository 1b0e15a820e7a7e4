"""A label that the last layer has no room for is an error that names the remedy."""

import json

import pytest
import torch

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data import Vocabulary
from allentrain.experiments.fine_tuning import fine_tune
from allentrain.models import Head
from tests import samples


def write(path, labels):
    rows = [{"text": f"w{n}", "label": labels[n % len(labels)]} for n in range(12)]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def config(data, path, settings):
    return samples.config(data, overrides={"train_data_path": path, "validation_data_path": None} | settings)


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        ("abc", {}, "num_labels is 2, but there are 3 labels.*Leave num_labels out"),
        ("abc", {"model.class_weights": "balanced"}, "3 labels, but num_labels is 2"),
        ("abc", {"model.type": "multi_label_classifier", "dataset_reader.label_type": "multiple"}, "there are 3"),
        ("a", {"model.type": "multi_label_classifier", "dataset_reader.label_type": "multiple"}, "there are 1"),
        ("012", {"dataset_reader.skip_label_indexing": True}, "the id 2.*set num_labels to at least 3"),
    ],
)
def test_training_refuses_labels_that_do_not_fit(data, tmp_path, labels, settings, message):
    params = config(data, write(tmp_path / "data.jsonl", labels), {"model.num_labels": 2} | settings)
    with pytest.raises((ConfigurationError, DataError), match=message):
        samples.train(params, tmp_path / "run")


@pytest.mark.parametrize("num_labels", [2, 3])
def test_fine_tuning_takes_a_new_label_only_if_there_is_room(data, tmp_path, num_labels):
    params = config(data, write(tmp_path / "old.jsonl", "ab"), {"model.num_labels": num_labels})
    samples.train(params, tmp_path / "old")
    arguments = (tmp_path / "old", write(tmp_path / "new.jsonl", "abc"), tmp_path / "new")
    if num_labels == 3:
        assert fine_tune(*arguments).vocab.get_vocab_size("labels") == 3
        return
    with pytest.raises(ConfigurationError, match="An archive keeps the num_labels"):
        fine_tune(*arguments)


def test_a_head_refuses_them_too_but_still_scores_those_that_fit():
    vocab = Vocabulary()
    vocab.add_tokens_to_namespace(["a", "b", "c"], "labels")
    settings = {"type": "classifier", "seq2vec_encoder": {"type": "boe", "embedding_dim": 4}, "num_labels": 2}
    head = Head.from_params(settings, vocab=vocab)
    inputs = (torch.ones(1, 3, 4), torch.ones(1, 3, dtype=torch.bool))
    with pytest.raises(ConfigurationError, match="there are 3 labels"):
        head(*inputs, torch.tensor([0]))
    assert head.eval()(*inputs, torch.tensor([1]))["loss"] > 0
    with pytest.raises(ConfigurationError, match="there are 3 labels"):
        head(*inputs, torch.tensor([2]))
    with pytest.raises(DataError, match="the id 7"):
        head(*inputs, torch.tensor([7]))
