import json
import shutil
from importlib.util import find_spec

import pytest
import torch

from allentrain import distributed, metrics
from allentrain.common.checks import ConfigurationError
from allentrain.data import Vocabulary
from allentrain.metrics import Metric, MetricSet
from allentrain.models import load_archive
from allentrain.testing import assert_resumes_exactly, assert_same
from tests import samples
from tests.distributed import components  # noqa: F401
from tests.ranks import assert_close, on_ranks, trained

ACCUMULATION = "trainer.num_gradient_accumulation_steps"
needs_deepspeed = pytest.mark.skipif(find_spec("deepspeed") is None, reason="the deepspeed extra is not installed")
SHARDING = [
    pytest.param({"type": "ddp", "shard_optimizer": True}, id="sharded_optimizer"),
    pytest.param({"type": "fsdp"}, id="fsdp"),
    pytest.param({"type": "fsdp", "units": ["encoder$", "embedder$"]}, id="fsdp_units"),
    *(pytest.param({"type": "deepspeed", "stage": n}, id=f"zero_{n}", marks=needs_deepspeed) for n in (1, 2)),
]
EVERYTHING_ON = {
    "model.dropout": 0.2,
    "trainer.grad_norm": 0.5,
    "trainer.moving_average": {"decay": 0.9},
    "trainer.learning_rate_scheduler": {"type": "linear_with_warmup", "warmup_steps": 1},
    "data_loader.batch_size": 6,  # Five batches, so that the last step leaves a rank without one.
}


def compare(params, size, folder, on_many=None):
    expected = trained(
        params.with_overrides({ACCUMULATION: size * params["trainer"].get(ACCUMULATION[8:], 1)}), folder / "one"
    )
    for result in on_ranks(size, trained, params.with_overrides(on_many or {}), folder / "many"):
        assert_close(result, expected)
    torch.testing.assert_close(dict(load_archive(folder / "many").model.state_dict()), expected[0], rtol=0, atol=1e-5)


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("model", samples.MODELS)
def test_ranks_equal_one_process_with_accumulation(data, tmp_path, model, size):
    compare(samples.config(data, model), size, tmp_path)


@pytest.mark.parametrize(("size", "batch_size"), [(2, 40), (3, 20)])
def test_a_rank_may_have_no_data_at_all(data, tmp_path, size, batch_size):
    compare(samples.config(data, "crf_tagger", {"data_loader.batch_size": batch_size}), size, tmp_path)


@pytest.mark.parametrize("engine", SHARDING)
def test_sharded_engines_equal_one_process_and_resume_exactly(data, tmp_path, engine):
    """All in one test, as DeepSpeed takes seconds to start."""
    cases = {
        "uneven": samples.config(data, "crf_tagger", EVERYTHING_ON),
        "accumulated": samples.config(data, "basic_classifier", EVERYTHING_ON | {ACCUMULATION: 2}),
        "no_data": samples.config(data, "simple_tagger", {"data_loader.batch_size": 40}),
    }
    sharded = {name: params.with_overrides({"trainer.engine": engine}) for name, params in cases.items()}
    results = on_ranks(2, train_all_and_resume, sharded, tmp_path)[1]
    for name, params in cases.items():
        accumulation = 4 if name == "accumulated" else 2
        expected = trained(params.with_overrides({ACCUMULATION: accumulation}), tmp_path / f"one_{name}")
        assert_close(results[name], expected)
        assert_same(dict(load_archive(tmp_path / name).model.state_dict()), results[name][0])
    # A sharded checkpoint goes on in one process too.
    checkpoints = tmp_path / "resumes/from_step_3/checkpoints"
    for later in ("step_4", "step_5", "step_6"):
        shutil.rmtree(checkpoints / later)
    alone = sharded["uneven"].with_overrides({ACCUMULATION: 2})
    config = json.loads((checkpoints.parent / "config.json").read_text())
    (checkpoints.parent / "config.json").write_text(json.dumps(config | {"trainer": alone.params["trainer"]}))
    assert_close(trained(alone, checkpoints.parent, recover=True), results["uneven"])


def train_all_and_resume(cases, folder):
    assert_resumes_exactly(cases["uneven"], folder / "resumes")
    return {name: trained(params, folder / name) for name, params in cases.items()}


def test_fsdp_trains_in_mixed_precision(data, tmp_path):
    params = samples.config(
        data, overrides={"trainer.engine": {"type": "fsdp", "units": ["embedder$"]}, "trainer.precision": "bf16"}
    )
    weights, scores = on_ranks(2, trained, params, tmp_path / "bf16")[0]
    assert {each.dtype for each in weights.values()} == {torch.float32}
    plain = trained(samples.config(data, overrides={ACCUMULATION: 2}), tmp_path / "fp32")[1]
    assert 0 < abs(scores["training_loss"] - plain["training_loss"]) < 0.02


@needs_deepspeed
@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"trainer.optimizer": "huggingface_adafactor"}, "whole tensors"),
        ({"model.text_field_embedder.token_embedders.tokens.sparse": True}, "sparse"),
        (
            {"trainer.optimizers": {"a": {"parameters": ["^_class"]}, "b": {"parameters": ["^_text", "^_seq"]}}},
            "only one",
        ),
    ],
)
def test_deepspeed_refuses_what_it_cannot_serve_before_training(data, tmp_path, overrides, reason):
    params = samples.config(data, overrides={"trainer.engine": "deepspeed", **overrides})
    with pytest.raises(ConfigurationError, match=reason):
        on_ranks(2, trained, params, tmp_path / "run", dry_run=True)


def test_sparse_gradients_are_added_up(data, tmp_path):
    sparse = {
        "model.text_field_embedder.token_embedders.tokens.sparse": True,
        "trainer.optimizer.type": "dense_sparse_adam",
    }
    compare(samples.config(data, overrides=sparse), 2, tmp_path)


def test_synchronized_batch_norm_equals_one_large_batch(data, tmp_path):
    params = samples.config(
        data, overrides={"model.type": "test_normed", "trainer.optimizer": {"type": "sgd", "lr": 0.05}}
    )
    expected = trained(params.with_overrides({"data_loader.batch_size": 12}), tmp_path / "one")
    halves = {"data_loader.batch_size": 6, "trainer.engine": {"sync_batch_norm": True}}
    assert_close(on_ranks(2, trained, params.with_overrides(halves), tmp_path / "two")[1], expected, 1e-4)


def test_the_learning_rate_can_follow_the_world_size(data, tmp_path):
    params = samples.config(data, overrides={"trainer.optimizer": {"type": "sgd", "lr": 0.2}})
    compare(params, 2, tmp_path, {"trainer.optimizer.lr": 0.1, "trainer.scale_lr_by_world_size": True})


def every_metric(share):
    """Calls each registered metric on its share of nine batches, and reads it after merging."""
    vocab = Vocabulary(tokens_to_add={"tags": ["O", "B-X", "I-X"]})
    arguments = {"f1": {"positive_label": 1}, "span_f1": {"vocabulary": vocab}}
    holder = torch.nn.Module()
    holder.metrics = {name: Metric.by_name(name)(**arguments.get(name, {})) for name in Metric.list_available()}
    for seed in range(9)[share]:
        torch.manual_seed(seed)
        scores, numbers, (ids, gold) = torch.rand(4, 8, 3), torch.rand(2, 5), torch.randint(3, (2, 4, 8))
        calls = {
            metrics.Entropy: (scores,),
            (metrics.SequenceAccuracy, metrics.UnigramRecall): (ids.view(4, 4, 2), gold[:, :2]),
            metrics.BooleanAccuracy: (ids[:, :1], gold[:, :1]),
            metrics.Auc: (scores[0, :, 0], gold[0] % 2),
            metrics.Average: (numbers[0, 0], seed + 1.0),
            metrics.FBetaMultiLabelMeasure: (scores, scores.flip(0) > 0.5),
            (metrics.MeanAbsoluteError, metrics.PearsonCorrelation): numbers,
            (metrics.BLEU, metrics.ROUGE): (ids, gold),
            metrics.AttachmentScores: (ids, gold, gold, gold.flip(0)),
            metrics.SquadEmAndF1: (f"x {seed % 2}", ["x 0"]),
            metrics.Moments: (numbers,),
            metrics.Ranking: (scores[0], gold[0]),
            Metric: (scores, gold),
        }
        for metric in holder.metrics.values():
            metric(*next(inputs for kind, inputs in calls.items() if isinstance(metric, kind)))
    MetricSet(holder).merge_over_ranks()
    return {name: metric.get_metric() for name, metric in holder.metrics.items()}


def metrics_with_an_idle_rank():
    return every_metric(
        slice(
            distributed.rank(),
            0 if distributed.rank() == distributed.world_size() - 1 else 9,
            max(1, distributed.world_size() - 1),
        )
    )


@pytest.mark.parametrize("size", [2, 3])
def test_every_registered_metric_merges_to_the_one_process_value(size):
    for result in on_ranks(size, metrics_with_an_idle_rank):
        torch.testing.assert_close(result, every_metric(slice(None)), rtol=1e-6, atol=1e-9)
