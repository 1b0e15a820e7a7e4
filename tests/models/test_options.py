"""Each option of a model or a module does what it says. Every test here fails if its option is ignored."""

import pytest
import torch

from allentrain.modules import Embedding, Seq2SeqEncoder
from allentrain.modules.seq2vec_encoders import BagOfEmbeddingsEncoder
from allentrain.modules.text_field_embedders import BasicTextFieldEmbedder
from allentrain.modules.token_embedders import PretrainedTransformerEmbedder
from tests import pretrained, samples
from tests.tasks.test_models import config, files  # noqa: F401

TOKENS = "text_field_embedder.token_embedders.tokens"
STACKED = {"type": "stacked_bidirectional_lstm", "input_size": 10, "hidden_size": 5, "num_layers": 2}
ALTERNATING = STACKED | {"type": "alternating_lstm"}
TRANSFORMER = {"type": "pytorch_transformer", "input_dim": 10, "num_layers": 1, "num_attention_heads": 2}


@pytest.fixture
def build(data, config):  # noqa: F811
    """Gives a task's model, with these keys under `model`, and a batch."""

    def model_and_batch(task, options=None):
        overrides = {f"model.{key}": value for key, value in (options or {}).items()}
        params = samples.config(data, task, overrides) if task in samples.MODELS else config(task, overrides)
        torch.manual_seed(0)
        trainer = samples.build_trainer(params.with_overrides({"data_loader.shuffle": False}))
        return trainer.model, next(iter(trainer.data_loader))

    return model_and_batch


def loss_of(model, batch, seed=0):
    torch.manual_seed(seed)
    return model(**batch)["loss"].item()


@pytest.mark.parametrize(
    ("task", "base", "key"),
    [
        *((task, {}, "dropout") for task in ("basic_classifier", "crf_tagger", "parser", "seq2seq", "lm")),
        ("parser", {}, "input_dropout"),
        ("seq2seq", {}, "scheduled_sampling_ratio"),
        ("simple_tagger", {}, "text_field_embedder.token_dropout"),
        ("simple_tagger", {}, "text_field_embedder.token_embedders.characters.dropout"),
        ("simple_tagger", {"encoder.num_layers": 2}, "encoder.dropout"),
        ("simple_tagger", {"encoder": STACKED}, "encoder.layer_dropout_probability"),
        ("simple_tagger", {"encoder": STACKED}, "encoder.recurrent_dropout_probability"),
        ("simple_tagger", {"encoder": ALTERNATING}, "encoder.recurrent_dropout_probability"),
        ("simple_tagger", {"encoder": TRANSFORMER}, "encoder.dropout_prob"),
    ],
)
def test_a_chance_makes_training_random_and_leaves_evaluation_alone(build, task, base, key):
    for chance in (0.0, 0.5):
        model, batch = build(task, base | {key: chance})
        assert (loss_of(model.train(), batch, 1) != loss_of(model, batch, 2)) == bool(chance)
        assert loss_of(model.eval(), batch, 1) == loss_of(model, batch, 2)


@pytest.mark.parametrize("task", ["basic_classifier", "seq2seq", "t5"])
def test_label_smoothing_mixes_the_loss_with_that_of_uniform_labels(build, task):
    none, some, more = (loss_of(*build(task, {"label_smoothing": share})) for share in (0.0, 0.4, 0.8))
    assert some != pytest.approx(none, rel=1e-6)
    assert some == pytest.approx((none + more) / 2, rel=1e-5)


@pytest.mark.parametrize(
    ("task", "options", "name", "shape"),
    [
        ("basic_classifier", {"num_labels": 7}, "_classification_layer.weight", (7, 10)),
        ("seq2seq", {"target_embedding_dim": 5}, "_decoder_cell.weight_ih_l0", (4 * 24, 5 + 24)),
        ("simple_tagger", {f"{TOKENS}.embedding_dim": 3, f"{TOKENS}.projection_dim": 6}, "_projection.weight", (6, 3)),
        ("simple_tagger", {"encoder": TRANSFORMER | {"feedforward_hidden_dim": 7}}, "linear1.weight", (7, 10)),
        ("simple_tagger", {"encoder": ALTERNATING | {"use_highway": False}}, "0.cell.state_linearity.weight", (20, 5)),
        (
            "parser",
            {"pos_tag_embedding": {"embedding_dim": 2, "vocab_namespace": "pos"}, "encoder.input_size": 14},
            "_pos_tag_embedding.weight",
            (3, 2),
        ),
    ],
)
def test_a_size_shapes_a_weight_that_trains(build, task, options, name, shape):
    model, batch = build(task, options)
    model(**batch)["loss"].backward()
    [weight] = [weight for full_name, weight in model.named_parameters() if full_name.endswith(name)]
    assert weight.shape == shape
    assert weight.grad.any()


@pytest.mark.parametrize(
    ("task", "options", "name", "is_reported"),
    [
        ("simple_tagger", {"calculate_span_f1": False}, "f1-measure-overall", False),
        ("simple_tagger", {"verbose_metrics": True}, "f1-measure-PER", True),
        ("seq2seq", {"use_bleu": False}, "BLEU", False),
    ],
)
def test_an_option_decides_whether_a_score_is_reported(build, task, options, name, is_reported):
    for given, expected in ((options, is_reported), ({}, not is_reported)):
        model, batch = build(task, given)
        model.eval()(**batch)
        assert (name in model.get_metrics()) == expected


@pytest.mark.parametrize("is_constrained", [True, False])
def test_constraints_keep_a_crf_from_starting_inside_a_span(build, is_constrained):
    model, batch = build("crf_tagger", {"constrain_crf_decoding": is_constrained})
    inside = model.vocab.get_token_index("I-PER", "labels")
    model.tag_projection_layer._module.bias.data[inside] = 100
    assert (model(**batch)["tags"][:, 0] == inside).tolist() == [not is_constrained] * 4


def test_a_crfs_loss_can_leave_out_the_outside_tag_or_weigh_it(build):
    def loss_on_outside_tags(options):
        model, batch = build("crf_tagger", options)
        batch["tags"].fill_(model.vocab.get_token_index("O", "labels"))
        return loss_of(model, batch)

    plain = loss_on_outside_tags({})
    assert (loss_on_outside_tags({"ignore_loss_on_o_tags": True}), plain > 0) == (0, True)
    assert loss_on_outside_tags({"label_weights": {"O": 3}, "weight_strategy": "lannoy"}) == pytest.approx(3 * plain)


def test_the_parser_decodes_trees_unless_told_not_to(build):
    for wants_trees in (True, False):
        model, batch = build("parser", {"use_mst_decoding_for_validation": wants_trees})
        outputs = model.eval()(**batch)
        greedy = outputs["arc_log_probs"].argmax(2) * outputs["mask"]
        assert torch.equal(outputs["heads"], greedy) != wants_trees


def test_the_parser_does_not_score_the_unscored_tags(build):
    model, batch = build("parser", {"unscored_pos_tags": ["PUNCT"]})
    outputs = model.eval()(**batch)
    is_right = (outputs["heads"] == batch["head_indices"]) & outputs["mask"]
    for sentence, row in zip(batch["metadata"], is_right.tolist(), strict=True):
        sentence["pos"] = ["X" if right else "PUNCT" for right in row[: len(sentence["words"])]]
    assert 0 < model.get_metrics(reset=True)["UAS"] < 1
    model(**batch)
    assert model.get_metrics()["UAS"] == 1


def test_an_answer_is_no_longer_than_its_limit_and_may_be_empty_only_if_allowed(build):
    model, batch = build("qa", {"max_answer_length": 1})
    assert {len(answer.split()) for answer in model.eval()(**batch)["best_span_str"]} == {1}
    model, batch = build("qa")
    assert max(len(answer.split()) for answer in model.eval()(**batch)["best_span_str"]) > 1
    for is_allowed in (True, False):
        model, batch = build("qa", {"allow_no_answer": is_allowed})
        model._linear_layer.register_forward_hook(lambda _, inputs, logits: logits.index_fill(1, torch.tensor(0), 99))
        assert {answer == "" for answer in model.eval()(**batch)["best_span_str"]} == {is_allowed}


def test_tied_weights_are_one_parameter(build):
    for is_tied in (True, False):
        model, _ = build("lm", {"tie_weights": is_tied})
        assert (model._projection.weight is model._embedding.weight) == is_tied


def test_a_classifiers_seq2seq_encoder_trains(build):
    model, batch = build("basic_classifier", {"seq2seq_encoder": TRANSFORMER})
    model(**batch)["loss"].backward()
    assert all(weight.grad is not None for weight in model._seq2seq_encoder.parameters())


@pytest.mark.parametrize("encoding", [None, "sinusoidal", "embedding"])
def test_a_transformer_knows_the_order_of_words_only_by_its_positional_encoding(build, encoding):
    encoder = build("simple_tagger", {"encoder": TRANSFORMER | {"positional_encoding": encoding}})[0].encoder.eval()
    vectors = torch.randn(1, 5, 10)
    assert torch.allclose(encoder(vectors), encoder(vectors.flip(1)).flip(1), atol=1e-5) == (encoding is None)


def test_a_pretrained_model_takes_its_weights_from_where_it_is_told(tiny, tmp_path):
    def table(**options):
        return PretrainedTransformerEmbedder(tiny("bert"), **options).transformer_model.get_input_embeddings().weight

    weights = PretrainedTransformerEmbedder(tiny("bert")).transformer_model.state_dict()
    torch.save({f"own.{name}": weight + 1 for name, weight in weights.items()}, tmp_path / "weights.pt")
    overridden = table(override_weights_file=str(tmp_path / "weights.pt"), override_weights_strip_prefix="own.")
    assert torch.equal(overridden, table() + 1)
    assert not torch.equal(table(load_weights=False), table())


def test_lora_has_its_rank_scale_and_dropout_on_only_its_target_modules(data, tiny):
    lora = {"target_modules": ["key"], "r": 3, "alpha": 6, "dropout": 0.25}
    model = samples.build_trainer(pretrained.classifier(data, tiny("bert"), lora=lora)).model
    adapted = {
        (
            name.split(".")[-1],
            len(part.lora_A["default"].weight),
            part.scaling["default"],
            part.lora_dropout["default"].p,
        )
        for name, part in model.named_modules()
        if hasattr(part, "lora_A")
    }
    assert adapted == {("key", 3, 2, 0.25)}


def test_a_stateful_encoder_goes_on_from_the_last_batch():
    encoder = Seq2SeqEncoder.from_params({"type": "lstm", "input_size": 2, "hidden_size": 3, "stateful": True})
    vectors = torch.randn(2, 6, 2)
    halves = [encoder(half, torch.ones(2, 3, dtype=torch.bool)) for half in vectors.split(3, dim=1)]
    torch.testing.assert_close(torch.cat(halves, dim=1), encoder._module(vectors)[0])


def test_the_padding_row_of_an_embedding_stays_zero_in_a_pooled_bag():
    table = Embedding(2, 4, padding_index=2)
    ids = torch.tensor([[1, 2, 3]])
    field = BasicTextFieldEmbedder({"tokens": table})
    field.pooled({"tokens": {"tokens": ids}}, BagOfEmbeddingsEncoder(2), ids > 0).sum().backward()
    assert (table.weight[2].tolist(), table.weight.grad[:, 0].tolist()) == ([0, 0], [0, 1, 0, 1])


def test_eval_mode_turns_a_pretrained_models_dropout_off(tiny):
    ids = torch.tensor([[2, 7, 8, 3]])
    for is_on in (True, False):
        embedder = PretrainedTransformerEmbedder(tiny("bert"), eval_mode=is_on).train()
        assert torch.equal(embedder(ids, ids > 0), embedder(ids, ids > 0)) == is_on
