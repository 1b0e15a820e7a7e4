import pytest
import torch

from allentrain.common.checks import ConfigurationError
from allentrain.data import Batch
from allentrain.data.multitask.batches import joined
from allentrain.models import Head, Model
from allentrain.modules import Backbone
from allentrain.modules.task_discriminator import reverse_gradient
from tests import samples
from tests.multitask.configs import BACKBONE, CLASSIFIER, CRF, LSTM, SHARED_AND_PRIVATE, joint, two_tasks


def model_and_batches(params):
    trainer = samples.build_trainer(params)
    return trainer.model, list(trainer.data_loader.batches(0, 0))


def gradients(model, loss):
    named = dict(model.named_parameters())
    found = torch.autograd.grad(loss, list(named.values()), allow_unused=True)
    return {name: each for name, each in zip(named, found, strict=True) if each is not None}


def inside(named, prefix):
    return {name: value for name, value in named.items() if name.startswith(prefix)}


@pytest.mark.parametrize(
    ("head", "whole", "names"),
    [
        (CLASSIFIER, "basic_classifier", ["_text_field_embedder", "_seq2seq_encoder"]),
        ({"type": "tagger", "label_encoding": "BIO"}, "simple_tagger", ["text_field_embedder", "encoder"]),
        (CRF, "crf_tagger", ["text_field_embedder", "encoder"]),
    ],
)
def test_one_head_on_a_backbone_is_the_model_of_its_kind(data, head, whole, names):
    params = samples.config(data, whole, {"dataset_reader.token_indexers": {"tokens": "single_id"}})
    params["model"] = {"type": "multitask", "backbone": BACKBONE, "heads": {"only": head}}
    model, (batch, *_) = model_and_batches(params)
    settings = head | {
        "type": whole,
        "text_field_embedder": BACKBONE["text_field_embedder"],
        names[1].lstrip("_"): LSTM,
    }
    single = Model.from_params(settings, vocab=model.vocab)
    parts = [model._backbone.text_field_embedder, model._backbone.encoder]
    single.load_state_dict(
        torch.nn.ModuleDict(zip(names, parts, strict=True)).state_dict() | model.heads["only"].state_dict()
    )

    outputs, expected = model(**batch), single(**batch)
    torch.testing.assert_close(outputs["only_logits"], expected["logits"])
    torch.testing.assert_close(outputs["loss"], expected["loss"] / (4 if whole == "crf_tagger" else 1))
    scores = {f"only_{name}": value for name, value in single.get_metrics().items()}
    assert model.get_metrics() == scores | {"only_loss": pytest.approx(outputs["loss"].item())}


def test_parameters_have_allennlps_names(data):
    model, _ = model_and_batches(two_tasks(data))
    assert {"_backbone.encoder._module.weight_ih_l0", "_heads.kind._classification_layer.weight"} < set(
        model.state_dict()
    )


def test_one_pass_feeds_both_heads_and_weights_scale_their_gradients(snips):
    model, (batch, *_) = model_and_batches(joint(snips, {"model.loss_weights": {"intent": 3, "slots": 0.5}}))
    passes = []
    model._backbone.register_forward_hook(lambda *_: passes.append(1))
    outputs = model(**batch)
    assert passes == [1]
    torch.testing.assert_close(outputs["loss"], 3 * outputs["intent_loss"] + 0.5 * outputs["slots_loss"])

    shared = model._backbone(batch["tokens"])
    vectors, mask = shared["encoded_text"], shared["encoded_text_mask"]
    intent = model.heads["intent"](vectors, mask, batch["label"])["loss"]
    slots = model.heads["slots"](vectors, mask, batch["tags"])["loss"] / len(mask)
    torch.testing.assert_close(gradients(model, outputs["loss"]), gradients(model, 3 * intent + 0.5 * slots))


def test_a_mixed_batchs_loss_is_the_mean_over_its_instances(data):
    model, batches = model_and_batches(two_tasks(data))
    kind, names = batches[0], batches[3]
    assert (kind["task"], names["task"]) == (["kind"] * 8, ["names"] * 3)
    expected = (8 * model(**kind)["loss"] + 3 * model(**names)["loss"]) / 11
    torch.testing.assert_close(model(**joined([kind, names]))["loss"], expected)


def test_an_ordinary_loader_may_mix_tasks_with_the_same_fields(data):
    overrides = {"dataset_reader.readers.kind": "conll", "model.heads.kind": "tagger", "data_loader": {"batch_size": 8}}
    paths = dict.fromkeys(["train_data_path.kind", "validation_data_path.kind"], str(data / "train.conll"))
    trainer = samples.build_trainer(two_tasks(data, overrides | paths))
    model, everything = trainer.model, list(trainer.data_loader.iter_instances())
    instances = [everything[row] for row in (0, -1, 1, -2, 2)]
    alone = [model(**Batch([each]).as_tensor_dict())["loss"] for each in instances]
    torch.testing.assert_close(model(**Batch(instances).as_tensor_dict())["loss"], sum(alone) / 5)
    for prediction, instance in zip(model.forward_on_instances(instances), instances, strict=True):
        key = f"{instance['task'].metadata}_tags"
        assert prediction[key] == model.forward_on_instance(instance)[key]


def test_text_alone_runs_every_head_and_scores_nothing(data):
    model, (batch, *_) = model_and_batches(two_tasks(data))
    outputs = model(tokens=batch["tokens"])
    assert {"kind_probs", "names_tags"} < outputs.keys()
    assert "loss" not in outputs
    assert model.get_metrics() == {}


def test_only_heads_that_saw_labels_have_metrics(data):
    model, (batch, *_) = model_and_batches(two_tasks(data))
    model(**batch)
    assert model.get_metrics(reset=True).keys() == {"kind_accuracy", "kind_loss"}
    assert model.get_metrics() == {}


def test_a_task_may_feed_several_heads(data):
    overrides = {"model.heads.plain": "tagger", "model.task_heads": {"names": ["names", "plain"]}}
    model, batches = model_and_batches(two_tasks(data, overrides))
    outputs = model(**batches[1])
    torch.testing.assert_close(outputs["loss"], outputs["names_loss"] + outputs["plain_loss"])
    assert "kind_logits" not in outputs


def test_heads_find_the_fields_that_start_with_their_names(tmp_path):
    (tmp_path / "file").write_text("Ada PROPN B-NP B-PER\nran VERB B-VP O\noff ADP O O\n")
    for reader in (
        {"type": "conll_columns", "tag_columns": {"pos": 1, "ner": 3}},
        {"type": "conll2003", "feature_labels": ["pos"]},
    ):
        params = joint(tmp_path / "file", {"dataset_reader": reader, "model.heads": {"pos": "tagger", "ner": CRF}})
        model, (batch,) = model_and_batches(params)
        outputs = model(**batch)
        assert (outputs["pos_logits"].size(2), outputs["ner_logits"].size(2)) == (3, 2)
        expected = torch.nn.functional.cross_entropy(outputs["pos_logits"][0], batch["pos_tags"][0])
        torch.testing.assert_close(outputs["pos_loss"], expected)


def test_reversal_keeps_the_values_and_turns_the_gradient():
    inputs = torch.tensor([0.1, -7.3], requires_grad=True)
    outputs = reverse_gradient(inputs, 0.25)
    assert torch.equal(outputs, inputs)
    outputs.backward(torch.tensor([4.0, 8.0]))
    assert inputs.grad.tolist() == [-1.0, -2.0]


def test_the_discriminator_descends_its_loss_and_the_backbone_climbs_it(data):
    overrides = SHARED_AND_PRIVATE | {"model.task_discriminator.reversal": 0.2, "model.loss_weights": {"names": 0}}
    model, batches = model_and_batches(two_tasks(data, overrides))
    batch = batches[1]
    actual = gradients(model, model(**batch)["loss"])

    shared = model._backbone(batch["tokens"])
    mask = shared["encoded_text_mask"].unsqueeze(2)
    logits = model._discriminator._classification_layer((shared["encoded_text"] * mask).sum(1) / mask.sum(1))
    plain = gradients(model, -logits.log_softmax(1)[:, 1].mean())
    for prefix, factor in (("_discriminator", 0.5), ("_backbone", 0.5 * -0.2)):
        expected = {name: factor * each for name, each in inside(plain, prefix).items()}
        assert expected
        torch.testing.assert_close(inside(actual, prefix), expected)
    assert not any(each.any() for each in inside(actual, "_private_encoders").values())


def test_validation_reports_the_discriminator_but_leaves_it_out_of_the_loss(data):
    feedforward = {"input_dim": 8, "num_layers": 1, "hidden_dims": 3, "activations": "relu"}
    model, (batch, *_) = model_and_batches(two_tasks(data, {"model.task_discriminator": {"feedforward": feedforward}}))
    outputs = model.eval()(**batch)
    assert outputs["loss"] == outputs["kind_loss"]
    assert {"discriminator_accuracy", "discriminator_loss"} < model.get_metrics().keys()
    assert model._discriminator._classification_layer.in_features == 3


def test_a_private_encoder_learns_from_its_own_head_alone(data):
    model, batches = model_and_batches(two_tasks(data, SHARED_AND_PRIVATE))
    kind, names = (inside(gradients(model, model(**batch)["loss"]), "_private_encoders") for batch in batches[:2])
    assert not kind
    assert names
    assert all(each.any() for each in names.values())


def test_a_task_with_no_head_trains_only_against_the_discriminator(data):
    overrides = {"model.heads": {"kind": CLASSIFIER}, "model.task_heads": {"names": []}, "model.task_discriminator": {}}
    model, batches = model_and_batches(two_tasks(data, overrides))
    moved = gradients(model, model(**batches[1])["loss"])
    assert {name.split(".")[0] for name in moved} == {"_backbone", "_discriminator"}


def test_word_dropout_makes_real_words_unknown_in_training_only(data):
    model, _ = model_and_batches(two_tasks(data, {"model.backbone.word_dropout": 0.25}))
    seen = []
    model._backbone.text_field_embedder.register_forward_pre_hook(
        lambda _, inputs: seen.append(inputs[0]["tokens"]["tokens"])
    )
    ids = torch.tensor([[5] * 1000 + [0] * 100])
    for backbone in (model._backbone.train, model._backbone.eval):
        backbone()({"tokens": {"tokens": ids}})
    assert 200 < (seen[0] == 1).sum() < 300
    assert not seen[0][0, 1000:].any()
    assert torch.equal(seen[1], ids)


def test_backbone_dropout_and_a_heads_encoder_and_regularizer_take_effect(data):
    head = CRF | {
        "encoder": LSTM | {"input_size": 8, "hidden_size": 3},
        "regularizer": {"regexes": [["crf.trans", {"type": "l2", "alpha": 1}]]},
    }
    model, (batch, *_) = model_and_batches(two_tasks(data, {"model.backbone.dropout": 0.5, "model.heads.names": head}))
    assert not torch.equal(model(**batch)["kind_logits"], model(**batch)["kind_logits"])
    assert model.heads["names"].tag_projection_layer._module.in_features == 6
    torch.testing.assert_close(model.get_regularization_penalty(), model.heads["names"].crf.transitions.square().sum())


@Backbone.register("test_lookup")
class Lookup(Backbone):
    """In the manner of AllenNLP's pretrained_transformer: it takes `text`, and does not tell its size."""

    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(50, 8)

    def forward(self, text):
        ids = text["tokens"]["tokens"]
        return {"encoded_text": self.table(ids), "encoded_text_mask": ids != 0}


@Head.register("test_echo")
class Echo(Head):
    def forward(self, **arguments):
        return {"given": sorted(arguments)}


def test_a_backbone_and_a_head_of_ones_own_plug_in(data):
    overrides = {
        "model.backbone": "test_lookup",
        "model.heads.kind": "test_echo",
        "model.heads.names.input_dim": 8,
        "model.arg_name_mapping": {"backbone": {"tokens": "text"}, "kind": {"label": "answer"}},
        "model.allowed_arguments": {"kind": ["answer", "encoded_text"]},
    }
    model, batches = model_and_batches(two_tasks(data, overrides))
    assert model(**batches[0])["kind_given"] == ["answer", "encoded_text"]
    assert model(**batches[1])["loss"] > 0


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.loss_weights": {"knid": 2}}, "loss_weights names 'knid'.\nDid you mean kind"),
        ({"model.loss_weights": {"kind": -1}}, "loss_weights cannot be negative"),
        ({"model.heads": {"kind": CLASSIFIER}}, "No head is for the task 'names'"),
        ({"model.heads.type": CLASSIFIER}, "cannot be called 'type'"),
        ({"model.heads.kind.seq2vec_encoder.embedding_dim": 9}, "embedding_dim is 9, but it must be 8"),
        ({"model.private_encoders": {"kind": LSTM}}, "embedding_dim is 8, but it must be 16"),
        ({"model.arg_name_mapping": {"kind": {"label": "lable"}}}, "Did you mean label"),
        ({"model.backbone": "test_lookup"}, "Give an input_dim"),
        ({"model.backbone": "test_lookup", "model.heads.names.input_dim": 8}, "backbone needs 'text'"),
        ({"model.heads.kind.label_namespace": "names_labels"}, "in the namespace 'kind_labels', but its head reads"),
        (
            {"model.heads": {"all": "tagger"}, "model.task_heads": {"kind": ["all"], "names": ["all"]}},
            "same label_namespace",
        ),
    ],
)
def test_mistakes_are_named(data, overrides, message):
    with pytest.raises(ConfigurationError, match=message):
        model, batches = model_and_batches(two_tasks(data, overrides))
        for batch in batches:
            model(**batch)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.allowed_arguments": {"intent": ["encoded_text", "encoded_text_mask"]}}, "'intent' finds no labels"),
        ({"model.heads.other": {"type": "tagger", "label_namespace": "tokens"}}, "both read 'tags'"),
    ],
)
def test_heads_on_one_instance_must_each_have_their_own_labels(snips, overrides, message):
    model, (batch, *_) = model_and_batches(joint(snips, overrides))
    with pytest.raises(ConfigurationError, match=message):
        model(**batch)
