"""Each setting's effect on an update, on a model whose gradients are given."""

import math

import pytest
import torch
from pytest import approx

from allentrain.common.checks import ConfigurationError
from allentrain.testing import assert_resumes_exactly, assert_same
from allentrain.training import TrainerCallback, TrainingDiverged
from tests import samples
from tests.samples import Line, line_trainer
from tests.training.scripted import ONE_BATCH, scripted

NAN = math.nan


def weights_after(gradients, **settings):
    trainer = line_trainer(gradients, **settings)
    trainer.train()
    return trainer.model.weight.tolist()


@pytest.mark.parametrize(
    ("settings", "step"),
    [
        ({"grad_norm": 10}, [3, -4]),
        ({"grad_norm": 1}, [0.6, -0.8]),
        ({"grad_norm": 1, "grad_norm_type": 1}, [3 / 7, -4 / 7]),
        ({"grad_norm": 1, "grad_norm_type": 3}, [3 / 91 ** (1 / 3), -4 / 91 ** (1 / 3)]),
        ({"grad_norm": 2, "grad_norm_type": "inf"}, [1.5, -2]),
        ({"grad_clipping": 3.5}, [3, -3.5]),
    ],
)
def test_clipping(settings, step):
    assert weights_after([[3, -4]], **settings) == approx([-each for each in step], rel=1e-5)


def test_gradient_noise_anneals():
    first, both = (
        torch.tensor(weights_after([[0] * 20_000] * n, gradient_noise={"eta": 4, "gamma": 2}, seed=1)) for n in (1, 2)
    )
    assert (first.std(), (both - first).std()) == approx((2, 1), rel=0.03)


def test_the_regularizer_is_trained_on_once_an_update_and_reported_apart():
    model = Line()
    model._regularizer = lambda module: (module.weight - 3).square().sum()
    metrics = line_trainer([1, 1], model, num_gradient_accumulation_steps=2).train()
    assert (model.weight.item(), metrics["training_loss"], metrics["training_reg_loss"]) == (6 - 1, 0, 9)


def test_extra_scalars_are_weighted_like_the_loss():
    class Extra(Line):
        def forward(self, x):
            return super().forward(x) | {"extra": x.sum(), "loss_weight": x.sum()}

    assert line_trainer([1, 3], Extra()).train()["training_extra"] == (1 + 9) / 4


AVERAGE = {"decay": 0.5, "numerator": 1, "denominator": 1}


def test_the_average_follows_applied_updates_only_and_is_what_is_validated_and_kept():
    trainer = line_trainer(
        [1, 1, NAN, 1, 2, 2],
        moving_average=AVERAGE,
        num_gradient_accumulation_steps=2,
        validation_data_loader=ONE_BATCH,
    )
    assert trainer.train()["validation_loss"] == trainer.model.weight.item() == (-1 / 2 - 3) / 2


def test_the_average_is_in_fp32_and_is_swapped_out_after_an_exception():
    trainer = line_trainer([1], Line().bfloat16(), moving_average=AVERAGE)
    trainer.model.weight.data += 1
    with pytest.raises(KeyError), trainer.averaged():
        assert trainer.model.weight.item() == 0
        raise KeyError
    assert trainer.model.weight.item() == 1
    assert trainer.moving_average.state_dict()["shadows"]["weight"].dtype == torch.float32


@pytest.mark.parametrize("bad", [NAN, math.inf])
def test_a_non_finite_update_is_skipped_and_advances_no_schedule(bad, caplog):
    schedule = {"learning_rate_scheduler": {"type": "noam", "model_size": 1, "warmup_steps": 2}}
    trainer = line_trainer([1, bad, 2], **schedule)
    metrics = trainer.train()
    assert trainer.model.weight.tolist() == weights_after([1, 2], **schedule)
    assert metrics["skipped_updates"] == 1
    assert math.isfinite(metrics["training_loss"])
    assert "gradients of weight" in caplog.text


@pytest.mark.parametrize(
    ("gradients", "message"), [([1, NAN, NAN, NAN, 1], "3 updates in a row"), ([NAN], "Every update")]
)
def test_many_skips_stop_training_and_name_the_parameters(gradients, message):
    with pytest.raises(TrainingDiverged, match=f"{message}.*gradients of weight"):
        weights_after(gradients, max_skipped_updates=3)


class Pair(Line):
    """A batch with a positive `x` chooses the optimizer `up`, if `chooses`."""

    def __init__(self, chooses):
        super().__init__()
        self.other, self.chooses = torch.nn.Parameter(torch.zeros(1)), chooses

    def forward(self, x):
        choice = {"optimizer": "up" if x.item() > 0 else "down"} if self.chooses else {}
        return {"loss": (x @ (self.weight + self.other)).mean(), **choice}


@pytest.mark.parametrize(("chooses", "expected"), [(False, (-1 + 1, -0.4 + 0.2)), (True, (-1, 0.2))])
def test_named_optimizers_have_their_own_settings_and_the_model_may_choose(chooses, expected):
    optimizers = {
        "up": {"parameters": ["weight"], "grad_clipping": 1},
        "down": {"parameters": ["other"], "optimizer": {"type": "sgd", "lr": 0.1}},
    }
    line_trainer([4, -2], model := Pair(chooses), optimizers=optimizers).train()
    assert (model.weight.item(), model.other.item()) == approx(expected)


def test_no_grad_freezes_and_gradual_unfreezing_thaws():
    line_trainer([1, 1, 1], model := Pair(False), no_grad=["other"]).train()
    assert (model.weight.item(), model.other.item()) == (-3, 0)
    stages = [{"type": "gradual_unfreezing", "stages": [{"parameters": ["other"], "after_steps": 2}]}]
    line_trainer([1, 1, 1], model := Pair(False), callbacks=stages).train()
    assert (model.weight.item(), model.other.item()) == (-3, -1)


@pytest.mark.parametrize(
    ("precision", "dtype"), [("fp32", torch.float32), ("bf16", torch.bfloat16), ("fp16", torch.float16)]
)
def test_precision_is_that_of_the_products_and_the_weights_stay_fp32(data, precision, dtype):
    trainer = samples.build_trainer(
        samples.config(data, "crf_tagger", {"trainer.precision": precision, "trainer.num_epochs": 8})
    )
    seen = set()
    trainer.model.tag_projection_layer.register_forward_hook(lambda module, inputs, output: seen.add(output.dtype))
    assert trainer.train()["best_validation_accuracy"] > 0.9
    assert (seen, {each.dtype for each in trainer.model.parameters()}) == ({dtype}, {torch.float32})


@pytest.mark.parametrize(
    ("has_bf16", "layer", "expected"),
    [
        (True, lambda: torch.nn.Linear(5000, 1000), "bf16"),
        (False, lambda: torch.nn.Linear(5000, 1000), "fp32"),
        (True, lambda: torch.nn.Linear(1000, 1000), "fp32"),
        (True, lambda: torch.nn.Embedding(5000, 1000), "fp32"),
    ],
)
def test_auto_takes_bf16_on_a_cpu_only_for_large_products_and_use_amp_is_auto(monkeypatch, has_bf16, layer, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bf16)
    for setting in ({"use_amp": True}, {"precision": "auto"}):
        model = Line()
        model.layer = layer()
        assert line_trainer([1], model=model, **setting).engine.precision == expected


def test_fp16_scales_the_loss_so_that_small_gradients_survive_and_backs_off_after_an_overflow(tmp_path):
    class Faint(Line):
        def forward(self, x):
            return {"loss": super().forward(x)["loss"].float() * 2**-28}

    assert weights_after([1], model=Faint(), precision="fp16", grad_scaling=False) == [0]
    assert weights_after([1], model=Faint(), precision="fp16") == [-(2**-28)]
    assert weights_after([1, 1, 1], precision="fp16") == [-2]  # The first scale, 65,536, is just too large.
    assert_resumes_exactly(lambda run: line_trainer([4] * 5, precision="fp16", serialization_dir=run), tmp_path)


def test_compiled_graphs_run_and_change_neither_names_nor_weights(data, tmp_path):
    runs = []

    @torch._dynamo.register_backend
    def counted(graph, inputs):
        compiled = torch._dynamo.lookup_backend("aot_eager")(graph, inputs)
        return lambda *arguments: runs.append(1) or compiled(*arguments)

    bag = {
        "model.seq2vec_encoder": {"type": "boe", "embedding_dim": 6},
        "trainer.max_steps": 3,
        "dataset_reader.token_indexers": {"tokens": "single_id"},
        "model.text_field_embedder.token_embedders": {"tokens": {"embedding_dim": 6}},
    }
    params = samples.config(data, overrides=bag)
    plain, _ = samples.train(params, tmp_path / "plain")
    changed, _ = samples.train(
        params.with_overrides({"trainer.compile": {"backend": "counted"}}), tmp_path / "compiled"
    )
    torch.testing.assert_close(changed.state_dict(), plain.state_dict())
    assert len(runs) >= 3


class Recorder(TrainerCallback):
    def __init__(self):
        super().__init__()
        self.calls = []


for hook in [name for name in vars(TrainerCallback) if name.startswith("on_")]:
    setattr(Recorder, hook, lambda self, *_, hook=hook, **__: self.calls.append(hook[3:]))


def test_hooks_come_in_order():
    trainer, _ = scripted(1)
    trainer.callbacks.append(recorder := Recorder())
    trainer.train()
    step = ["batch_start", "backward", "backward_end", "update", "batch_end", "batch"]
    validation = ["validation_start", "validation_batch_end", "batch", "validation_end"]
    assert recorder.calls == ["prepare", "start", "epoch_start", *step, *validation, "epoch", "end"]


def test_on_end_is_called_after_a_failure():
    trainer, _ = scripted(actions={2: lambda trainer: 1 / 0})
    trainer.callbacks.append(recorder := Recorder())
    with pytest.raises(ZeroDivisionError):
        trainer.train()
    assert recorder.calls[-1] == "end"
    assert isinstance(trainer.failure, ZeroDivisionError)


@pytest.mark.parametrize(
    ("asked", "validated", "saved"),
    [("stop", [2], [2]), ("end_epoch", [2, 6], [6]), ("validate", [2, 4, 8], [8]), ("save", [4, 8], [2, 8])],
)
def test_a_callback_steers_the_loop(tmp_path, asked, validated, saved):
    keeping = {"save_completed_epochs": False, "keep_most_recent_by_count": None}
    actions = {2: lambda trainer: trainer.request(asked)}
    trainer, watcher = scripted(actions=actions, num_epochs=2, serialization_dir=str(tmp_path), checkpointer=keeping)
    trainer.train()
    assert (watcher.validated, sorted(int(each.name[5:]) for each in tmp_path.glob("checkpoints/*"))) == (
        validated,
        saved,
    )


def test_a_callback_can_skip_a_batch_or_make_the_backward_pass():
    class Meddler(TrainerCallback):
        def on_batch_start(self, trainer, group):
            if group[0]["x"].item() == 10:
                trainer.request("skip_batch")

        def on_backward(self, trainer, batch_outputs, backward_called, **kwargs):
            (2 * batch_outputs["loss"]).backward(retain_graph=True)
            return True

    assert weights_after([1, 10, 100], callbacks=[Meddler()]) == [-202]
    with pytest.raises(ConfigurationError, match="second backward"):
        weights_after([1], callbacks=[Meddler(), Meddler()])


def test_allennlps_epoch_callbacks():
    callbacks = [
        "track_epoch_callback",
        {"type": "should_validate_callback", "validation_start": 1, "validation_interval": 2},
    ]
    trainer, watcher = scripted(1, num_epochs=6, callbacks=callbacks)
    trainer.train()
    assert_same([trainer.model.epoch, watcher.validated], [6, [3, 5, 6]])
