"""Every variant but multitask, which has a file of its own."""

import inspect
import json
import re

import pytest
import torch
from pytest import approx

from allentrain.common.checks import ConfigurationError
from allentrain.data import DataLoader, DatasetReader, Vocabulary
from allentrain.predictors import Predictor
from allentrain.testing import assert_same
from allentrain.training import TrainerCallback, trainers
from allentrain.training.unlabelled.streams import mix
from tests import samples
from tests.training.trainers import checks
from tests.training.trainers.configs import LEVEL_RATE, RULES, semi_supervised, shipped

SHORT = {"trainer.num_epochs": 2, "data_loader.batches_per_epoch": 3}
VARIANTS = [
    "gan",
    "gan_domains",
    "component_wise",
    "retrieval",
    "reptile",
    "pseudo_labels",
    "mean_teacher",
    "constraints",
]


@pytest.fixture
def config(data, tmp_path_factory):
    def build(name, overrides=None):
        if name == "reptile":
            short = {"trainer.num_epochs": 2, "data_loader.tasks_per_epoch": 2, "data_loader.validation_tasks": 2}
            params = shipped(name, short | {"trainer.inner_steps": 2, "trainer.adaptation_steps": 2})
        elif name in ("pseudo_labels", "mean_teacher", "constraints"):
            params = semi_supervised(name, data, tmp_path_factory.mktemp("columns"))
        else:
            layer = {"input_dim": 32, "num_layers": 1, "hidden_dims": 8, "activations": "tanh"}
            params = shipped(name, SHORT | ({"model.query_encoder.feedforward": layer} if name == "retrieval" else {}))
        return params.with_overrides(overrides or {})

    return build


@pytest.mark.parametrize("check", checks.ALL)
@pytest.mark.parametrize("name", VARIANTS)
def test_has_what_the_core_promises(config, name, check, tmp_path):
    if (name, check) == ("reptile", checks.trains_under_fsdp):
        checks.refuses_fsdp(config(name), tmp_path, "uses the weights outside its objective")
    else:
        check(config(name), tmp_path)


@pytest.mark.parametrize("name", trainers.__all__)
def test_a_variant_is_short_and_leaves_the_mathematics_to_the_core(name):
    source = inspect.getsource(inspect.getmodule(getattr(trainers, name)))
    without_help_on_keys = re.sub(r'(?s)\n\n +Args:\n.*?"""', '"""', source)
    assert len(without_help_on_keys.splitlines()) <= 100
    assert not [
        call for call in (".backward(", ".step(", "all_sum", "all_gather", "all_reduce", "broadcast") if call in source
    ]


class Movers(TrainerCallback):
    """Notes each update's optimizer, and the model's children that it changed."""

    def on_start(self, trainer, **kwargs):
        self.seen, self.before = [], trainer.engine.copy_of_weights()

    def on_update(self, trainer, update):
        now = trainer.engine.copy_of_weights()
        self.seen.append(
            (*update.optimizers, {name.split(".")[0] for name in now if not torch.equal(now[name], self.before[name])})
        )
        self.before = now


@pytest.mark.parametrize(
    ("name", "overrides", "turns"),
    [
        ("gan", LEVEL_RATE, ["discriminator", "discriminator", "generator"] * 2),
        (
            "gan",
            {"trainer.turns": ["generator", "discriminator"], "trainer.every": {"generator": 2}} | LEVEL_RATE,
            ["generator", "discriminator", "discriminator"],
        ),
        ("gan_domains", {}, ["discriminator", "generator"] * 2),
        ("component_wise", {}, ["characters", "words", "combiner"] * 2),
    ],
)
def test_a_turn_moves_its_own_network_and_no_other(config, name, overrides, turns):
    trainer = samples.build_trainer(config(name, {"trainer.max_steps": 2, **overrides}))
    trainer.callbacks.append(movers := Movers())
    metrics = trainer.train()
    assert movers.seen == [(turn, {turn}) for turn in turns]
    assert {f"{split}_{turn}_loss" for split in ("training", "validation") for turn in turns} <= metrics.keys()


def test_the_generators_samples_reach_the_targets_mean_and_spread(tmp_path):
    samples.train(shipped("gan", {"trainer.checkpointer": None}), tmp_path)
    drawn = Predictor.from_path(tmp_path).predict_batch_json([{"seed": f"new {number}"} for number in range(2000)])
    deviation, mean = torch.std_mean(torch.tensor([each["sample"] for each in drawn]))
    assert (mean, deviation) == approx((4, 1.25), abs=0.2)


def test_a_reptile_step_moves_part_of_the_way_to_the_adapted_weights(config):
    outer = {"optimizer": {"type": "sgd", "lr": 0.25}}
    params = config("reptile", {"trainer.max_steps": 1, "trainer.optimizers.outer": outer, "trainer.inner_steps": 3})
    trainer, model = samples.build_trainer(params), samples.build_trainer(params).model
    start = [each.detach().clone() for each in model.parameters()]
    batches = trainer.data_loader.training_task(trainer.progress.data_seed, 0, 0).support_batches()
    for _ in range(3):
        gradients = torch.autograd.grad(model(**next(batches))["loss"], list(model.parameters()))
        for parameter, gradient in zip(model.parameters(), gradients, strict=True):
            parameter.data -= gradient
    trainer.train()
    expected = [first + 0.25 * (adapted - first) for first, adapted in zip(start, model.parameters(), strict=True)]
    torch.testing.assert_close(list(trainer.model.parameters()), expected)


def test_reptiles_validation_adapts_and_then_undoes_it(config):
    scores = []
    for steps in (0, 30):
        trainer = samples.build_trainer(config("reptile", {"trainer.adaptation_steps": steps}))
        before = trainer.engine.copy_of_weights()
        scores.append(trainer.validate()["loss"])
        assert_same(trainer.engine.copy_of_weights(), before)
    assert scores[1] < scores[0]


def test_a_dual_step_adds_the_violations_times_a_decaying_rate(config):
    settings = {
        "interval": 1,
        "interval_growth": 2,
        "rate_decay": 1.0,
        "optimizer": {"type": "sgd", "lr": 0.5},
        "rules": RULES,
    }
    overrides = {
        "trainer.objective": {"type": "constraints", **settings},
        "data_loader.batch_size": 29,
        "model.heads.ner": "tagger",
    }
    trainer = samples.build_trainer(config("constraints", overrides))
    outputs, vocab = trainer.model.eval()(**next(iter(trainer.data_loader))), trainer.model.vocab

    def chance(task, tag):
        return (
            outputs[f"{task}_class_probabilities"][..., vocab.get_token_index(tag, f"{task}_labels")]
            * outputs["ner_mask"]
        )

    excesses = [chance("ner", "O") - chance("kind", "name"), chance("kind", "name") - chance("ner", "B-PER")]
    violations = torch.stack([each.clamp(min=0).sum() / 29 for each in excesses]).detach()
    assert violations[1] > 0
    multipliers = trainer.objective.multipliers
    assert not multipliers.values.any()
    for rates in (0.5, 0.5, 0.5, 0.5 + 0.25):
        trainer.objective.after_step()
        torch.testing.assert_close(multipliers.values.data, rates * violations)
    loss = trainer.objective.loss(next(iter(trainer.data_loader)))
    assert loss.value.item() == approx(float(0.75 * violations @ violations), rel=1e-5)
    multipliers.ascend([-100.0, -100.0])
    assert not multipliers.values.any()


def test_pseudo_labels_are_the_confident_guesses(config):
    trainer = samples.build_trainer(config("pseudo_labels", {"model.dropout": None}))
    batch = next(iter(trainer.unlabelled_data_loader))
    assert "label" not in batch
    confidence = trainer.model(**batch)["probs"].amax(1)
    trainer.objective.threshold = threshold = float(confidence.detach().sort().values[4:6].mean())
    loss = trainer.objective.loss(trainer.objective.with_targets([batch])[0])
    torch.testing.assert_close(loss.value, -confidence[confidence > threshold].log().sum() / 10)


def test_the_mean_teacher_is_the_moving_average(config):
    trainer = samples.build_trainer(
        config("pseudo_labels", {"model.dropout": None, "trainer.objective": "mean_teacher"})
    )
    batch = next(iter(trainer.unlabelled_data_loader))
    teacher = trainer.model(**batch)["probs"]
    trainer.model._classification_layer.bias.data[0] += 1
    loss = trainer.objective.loss(trainer.objective.with_targets([batch])[0])
    torch.testing.assert_close(loss.value, (trainer.model(**batch)["probs"] - teacher).square().sum(1).mean())


@pytest.mark.parametrize(
    ("mixing", "order"), [("sequential", "LLUUUU"), ("proportional", "LUULUU"), ("alternating", "LULULULU")]
)
def test_the_streams_are_mixed(mixing, order):
    assert "".join("L" if each else "U" for each in mix(mixing, 2, 4)) == order


def test_the_unlabelled_weight_waits_for_the_warm_up_and_then_ramps(config):
    class Weights(TrainerCallback):
        def on_update(self, trainer, update):
            seen.append(update.losses[0].outputs.get("unlabelled_weight"))

    trainer, seen = (
        samples.build_trainer(config("pseudo_labels", {"trainer.unlabelled_weight": 6, "trainer.ramp_epochs": 2})),
        [],
    )
    trainer.callbacks.append(Weights())
    trainer.train()
    assert seen == [None] * 3 + [None, approx(1), None, approx(2), None, approx(3)]


def test_unlabelled_data_is_never_silently_unused(data):
    with pytest.raises(ConfigurationError, match="semi_supervised"):
        samples.build_trainer(samples.config(data, overrides={"unlabelled_data_path": str(data / "dev.jsonl")}))


def test_no_right_candidate_is_a_negative_and_validation_has_more_of_them(tmp_path):
    pairs = [(f"q{number % 10}", [float(number), 1.0]) for number in range(20)]
    (path := tmp_path / "pairs.jsonl").write_text(
        "".join(json.dumps({"query": q, "candidate": c}) + "\n" for q, c in pairs)
    )
    reader = DatasetReader.from_params({"type": "retrieval_json", "candidate_dim": 2})
    settings = {"type": "retrieval", "batch_size": 4, "sampled_negatives": 3, "validation_negatives": 15}
    loader = DataLoader.from_params(settings, reader=reader, data_path=str(path))
    loader.index_with(Vocabulary.from_instances(loader.iter_instances()))
    for batch in loader.batches(0, 0):
        queries = batch["candidate"][:, 0] % 10
        assert len(queries) == 4 + 3
        assert torch.equal(batch["negatives"], queries != queries[batch["label"], None])
    assert {count for _, batch in loader.evaluation_batches() for count in batch["negatives"].sum(1).tolist()} == {15}


def test_the_bi_encoder_learns_to_rank_and_its_scores_are_those_of_its_predictions(tmp_path):
    params = shipped("retrieval", {"data_loader.validation_negatives": None})
    _, metrics = samples.train(params, tmp_path)
    pairs = [
        line.split("\t")
        for line in (samples.ROOT / "training_config/sample_data/replies_dev.tsv").read_text().splitlines()
    ]
    predictor = Predictor.from_path(tmp_path, candidates=[answer for _, answer in pairs])
    ranks = [
        1 + [each["candidate"] for each in predictor.predict(query)["ranking"]].index(answer) for query, answer in pairs
    ]
    assert metrics["best_validation_mrr"] == approx(sum(1 / rank for rank in ranks) / len(ranks))
    assert metrics["best_validation_recall@3"] == approx(sum(rank <= 3 for rank in ranks) / len(ranks))
    assert metrics["best_validation_mrr"] > 0.5
