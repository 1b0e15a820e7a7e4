from copy import deepcopy
from itertools import pairwise

import pytest
import torch

from allentrain.common.checks import ConfigurationError
from allentrain.training import TrainerCallback
from allentrain.training.validation.task_tracker import TaskTracker
from tests import samples
from tests.multitask.configs import CRF, OPTIMIZER_PER_TASK, SHARED_AND_PRIVATE, joint, two_tasks, write_snips
from tests.ranks import assert_close, trained
from tests.training.trainers import checks

BY_TASK = {"kind": "+kind_accuracy", "names": "-names_loss"}
EVERYTHING = {
    **SHARED_AND_PRIVATE,
    **OPTIMIZER_PER_TASK,
    "model.backbone.dropout": 0.2,
    "model.backbone.word_dropout": 0.2,
    "data_loader.scheduler": {"type": "homogeneous_shuffled", "batch_size": 4},
    "data_loader.sampler": {"type": "temperature", "temperature": 2},
    "data_loader.instances_per_epoch": 14,
    "trainer.learning_rate_scheduler": {"type": "linear_with_warmup", "warmup_steps": 1},
    "trainer.moving_average": {"decay": 0.5},
    "trainer.validation_metric": BY_TASK,
    "trainer.patience": 1,
}
MIXED = {"data_loader.scheduler": {"type": "roundrobin", "batch_size": 7}}


@pytest.mark.parametrize("check", [*checks.ALL, checks.two_ranks_equal_accumulation])
def test_has_what_the_core_promises(check, data, tmp_path):
    check(two_tasks(data, EVERYTHING), tmp_path)


def test_mixed_batches_give_the_same_answer_on_two_ranks(data, tmp_path):
    checks.two_ranks_equal_accumulation(two_tasks(data, MIXED), tmp_path)


@pytest.mark.parametrize("check", [checks.resumes_on_one_process, checks.two_ranks_equal_accumulation])
def test_heads_on_one_instance_have_it_too(check, data, tmp_path):
    check(joint(write_snips(data, tmp_path / "snips")), tmp_path)


@pytest.mark.parametrize("scheduler", ["roundrobin", "homogeneous_roundrobin", "homogeneous_shuffled"])
def test_any_split_of_a_batch_gives_the_same_answer(data, tmp_path, scheduler):
    def result(size, accumulation):
        settings = {"data_loader.scheduler": {"type": scheduler, "batch_size": size}, checks.ACCUMULATION: accumulation}
        sgd = {"trainer.optimizer": {"type": "sgd", "lr": 0.1}, "model.loss_weights": {"kind": 2}}
        return trained(two_tasks(data, SHARED_AND_PRIVATE | settings | sgd), tmp_path / str(size))

    assert_close(result(3, 3), result(9, 1))


def steps_of(trainer):
    """Trains, and gives each step's batches, with the weights and the optimizers' states before it."""
    steps, train_step = [], trainer.train_step

    def record(group):
        states = {name: each.optimizer.state_dict()["state"] for name, each in trainer.optimizations.items()}
        steps.append((group, deepcopy(trainer.model.state_dict()), deepcopy(states)))
        train_step(group)

    trainer.train_step = record
    trainer.train()
    return steps


@pytest.mark.parametrize("overrides", [{}, OPTIMIZER_PER_TASK, {checks.ACCUMULATION: 2}])
def test_an_idle_head_does_not_move_even_under_adamw(data, overrides):
    overrides = SHARED_AND_PRIVATE | {"trainer.optimizer.weight_decay": 0.5} | overrides
    steps = steps_of(samples.build_trainer(two_tasks(data, overrides)))
    moving = {"kind": {"_heads.kind"}, "names": {"_heads.names", "_private_encoders.names"}}
    for (group, before, _), (_, after, _) in pairwise(steps):
        moved = {".".join(name.split(".")[:2]) for name in before if not torch.equal(before[name], after[name])}
        shared = {"_backbone.text_field_embedder", "_backbone.encoder", "_discriminator._classification_layer"}
        assert moved == shared | moving[group[0]["task"][0]]


def test_each_tasks_optimizer_has_its_own_settings_and_moments(data):
    optimizers = {"kind": {"optimizer": {"type": "sgd", "lr": 0.5}}, "names": {}}
    trainer = samples.build_trainer(two_tasks(data, {"trainer.optimizers": optimizers}))
    model = deepcopy(trainer.model)
    steps = steps_of(trainer)
    for (group, before, states), (_, after, next_states) in pairwise(steps):
        if group[0]["task"][0] == "kind":
            torch.testing.assert_close(next_states["names"], states["names"], rtol=0, atol=0)
            model.load_state_dict(before)
            weight = model._backbone.encoder._module.weight_ih_l0
            [gradient] = torch.autograd.grad(model(**group[0])["loss"], weight)
            torch.testing.assert_close(after["_backbone.encoder._module.weight_ih_l0"], weight - 0.5 * gradient)
    assert {name: each.counts.applied for name, each in trainer.optimizations.items()} == {"kind": 8, "names": 4}


def test_each_tasks_schedule_spans_its_own_updates(data):
    schedule = {"trainer.learning_rate_scheduler": {"type": "linear_with_warmup", "warmup_steps": 0}}
    trainer = samples.build_trainer(two_tasks(data, OPTIMIZER_PER_TASK | schedule))
    rates = {"kind": [], "names": []}

    class Record(TrainerCallback):
        def on_update(self, trainer, update):
            rates[update.optimizers[0]] += update.learning_rates[update.optimizers[0]]

    trainer.callbacks = type(trainer.callbacks).with_defaults([Record()], ())
    trainer.train()
    assert rates["kind"] == pytest.approx([0.02 * (1 - done / 8) for done in range(1, 9)])
    assert rates["names"] == pytest.approx([0.02 * (1 - done / 4) for done in range(1, 5)])


@pytest.mark.parametrize(
    ("patience", "kind", "names", "last", "best"),
    [
        (2, [5, 4, 3, 2, 1, 0, 0], [1, 2, 3, 3, 3, 3, 3], 4, 0),
        ({"kind": 1, "names": 3}, [1, 1, 1, 1, 1, 1, 1], [1, 2, 2, 2, 2, 2, 2], 4, 1),
        (2, [1, 0, 0, 2, 0, 0, 0], [1, 2, 2, 2, 2, 2, 2], 5, 3),  # kind runs out, and then improves again.
        (None, [1] * 7, [1] * 7, 6, 0),
    ],
)
def test_training_stops_when_every_task_has_run_out_of_patience(data, patience, kind, names, last, best):
    overrides = {"trainer.validation_metric": BY_TASK, "trainer.patience": patience, "trainer.num_epochs": 7}
    trainer = samples.build_trainer(two_tasks(data, overrides | {"data_loader.scheduler.batch_size": 32}))
    progress = trainer.progress
    trainer.validate = lambda: {"kind_accuracy": kind[progress.epoch], "names_loss": -names[progress.epoch]}
    metrics = trainer.train()
    assert (metrics["epoch"], metrics["best_epoch"]) == (last, best)


def test_each_tasks_patience_is_saved():
    tracker, resumed = (TaskTracker({"a": "+a", "b": ["+b", "-c"]}, 1) for _ in range(2))
    tracker.add_metrics({"a": 1, "b": 1, "c": 0})
    resumed.load_state_dict(tracker.state_dict())
    resumed.add_metrics({"a": 1, "b": 2, "c": 1})
    assert resumed.should_stop_early()


def test_an_epoch_resumed_with_other_accumulation_has_each_instance_once(data):
    def groups(trainer):
        return [[batch["tokens"]["tokens"]["tokens"].tolist() for batch in group] for group in trainer.batch_groups()]

    first, resumed = (samples.build_trainer(two_tasks(data, {checks.ACCUMULATION: each})) for each in (1, 2))
    expected = groups(first)
    resumed.load_state_dict(first.state_dict())
    resumed.progress.epoch_steps = 2
    assert groups(resumed) == expected[2:]
    resumed.progress.next_epoch()
    assert len(groups(resumed)) == 3


@pytest.mark.parametrize("debug", [{}, {"trial_run": True}])
def test_the_plain_trainer_can_follow_the_metric_of_a_third_task(data, tmp_path, debug):
    overrides = {"dataset_reader.readers.third": "conll", "model.heads.third": CRF, "debug": debug}
    overrides |= dict.fromkeys(["train_data_path.third", "validation_data_path.third"], str(data / "dev.conll"))
    overrides |= {"trainer": {"num_epochs": 1, "validation_metric": "+third_accuracy", "cuda_device": -1}}
    assert "best_validation_third_accuracy" in samples.train(two_tasks(data, overrides), tmp_path)[1]


def test_a_validation_split_is_taken_from_each_task(data):
    trainer = samples.build_trainer(two_tasks(data, {"validation_data_path": None, "validation_split": 0.25}))
    held_out = trainer.validator.loaders[""].counts
    assert all(held_out.values())
    assert {task: count + held_out[task] for task, count in trainer.data_loader.counts.items()} == {
        "kind": 29,
        "names": 11,
    }


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (OPTIMIZER_PER_TASK | MIXED, "mixes no tasks"),
        ({"trainer.optimizers": {"kind": {}, "nmaes": {}}}, r"after each task \(kind, names\)"),
        ({"trainer.patience": {"kind": 1, "names": 1}}, "needs a validation_metric for each task"),
        ({"trainer.validation_metric": BY_TASK, "trainer.patience": {"kind": 1}}, "one for each of kind, names"),
        ({"trainer.validation_metric": {"kind": "+accuracy"}}, "Did you mean kind_accuracy"),
    ],
)
def test_mistakes_are_found_before_training(data, overrides, message):
    with pytest.raises(ConfigurationError, match=message):
        samples.build_trainer(two_tasks(data, overrides)).prepare()
