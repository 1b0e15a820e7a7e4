from typing import Annotated

import pytest

from allentrain.common import After, FromParams, Params
from allentrain.common.checks import ConfigurationError
from allentrain.data import Vocabulary
from allentrain.models import Model
from allentrain.modules import FeedForward, Seq2SeqEncoder, TextFieldEmbedder
from tests import samples

EMBEDDER = {"token_embedders": {"tokens": {"embedding_dim": 5, "num_embeddings": 9}}}
LAYER = {"num_layers": 1, "hidden_dims": 7, "activations": "relu"}
CHAIN = [{"type": "gru", "hidden_size": 3, "bidirectional": True}, {"type": "feedforward", "feedforward": LAYER}]


class Mine(FromParams):
    def __init__(
        self,
        text: TextFieldEmbedder,
        comparer: Annotated[FeedForward, After("encoder", "text", combine=lambda size, *_: 2 * size)],
        encoder: Annotated[Seq2SeqEncoder | None, After("text")] = None,
    ):
        self.comparer, self.encoder = comparer, encoder


def mine(**overrides):
    config = {"text": EMBEDDER, "comparer": LAYER, "encoder": {"type": "compose", "encoders": CHAIN}}
    return Mine.from_params(Params(config).with_overrides(overrides))


def test_sizes_follow_through_a_user_s_component_and_through_lists():
    assert [each.get_input_dim() for each in mine().encoder.encoders] == [5, 6]
    assert mine().comparer.get_input_dim() == 14
    assert mine(encoder=None).comparer.get_input_dim() == 10


@pytest.mark.parametrize(
    ("key", "right"),
    [("comparer.input_dim", 14), ("encoder.encoders.0.input_size", 5), ("encoder.encoders.1.feedforward.input_dim", 6)],
)
def test_a_stated_size_that_is_wrong_names_its_path_and_the_right_value(key, right):
    assert mine(**{key: right})
    with pytest.raises(ConfigurationError, match=f"^{key} is 99, but it must be {right} "):
        mine(**{key: 99})


def test_a_size_that_follows_from_nothing_is_required():
    with pytest.raises(ConfigurationError, match="input_dim is required"):
        FeedForward.from_params(LAYER)


def without_sizes(value):
    if not isinstance(value, dict):
        return value
    is_encoder = value.get("type") in ("cnn", "bag_of_embeddings", "boe")
    left_out = ("input_size", "input_dim", "embedding_dim")[: 2 + is_encoder]
    return {key: without_sizes(item) for key, item in value.items() if key not in left_out}


@pytest.mark.parametrize(
    "name", ["banking77", "wnut17", "dependency_parser", "g2p", "shakespeare", "multitask", "snips_joint", "retrieval"]
)
def test_shipped_models_have_the_same_shapes_with_their_sizes_left_out(name):
    config = Params.from_file(samples.ROOT / f"training_config/{name}.jsonnet").params["model"]
    namespaces = dict.fromkeys(["tokens", "token_characters", "phones"], ["@start@", "@end@"])  # noqa: RUF024
    vocab = Vocabulary(tokens_to_add=namespaces | {"labels": ["O", "B-X"], "head_tags": ["x"]})
    assert without_sizes(config) != config
    stated, inferred = (Model.from_params(each, vocab=vocab).state_dict() for each in (config, without_sizes(config)))
    assert {key: each.shape for key, each in inferred.items()} == {key: each.shape for key, each in stated.items()}
