"""Options of trainers and loaders that no other test would miss."""

import math

import numpy as np
import pytest
import torch
from pytest import approx

from allentrain.data import DatasetReader, Instance, Vocabulary
from allentrain.data.data_loaders import MultiProcessDataLoader
from allentrain.data.fields import TextField
from allentrain.data.samplers import BatchSampler
from allentrain.data.token_indexers import SingleIdTokenIndexer
from allentrain.training.learning_rate_schedulers import LearningRateScheduler
from allentrain.training.unlabelled.teachers import MeanTeacher
from tests import samples
from tests.samples import line_trainer
from tests.training.trainers.test_variants import config  # noqa: F401


def test_the_trainers_seed_decides_its_randomness():
    def noise(seed):
        torch.manual_seed(0)
        trainer = line_trainer([[0] * 4], gradient_noise={"eta": 1}, seed=seed)
        trainer.train()
        return trainer.model.weight.tolist()

    assert noise(1) == noise(1) != noise(2)


@pytest.mark.parametrize("is_wanted", [True, False])
def test_the_best_weights_are_written_only_if_wanted(tmp_path, is_wanted):
    line_trainer([1], write_best_weights=is_wanted, serialization_dir=str(tmp_path)).train()
    assert bool(list(tmp_path.glob("best.*"))) == is_wanted


def test_each_layer_below_has_decay_factor_times_the_rate():
    optimizer = torch.optim.SGD([{"params": [torch.nn.Parameter(torch.ones(1))]} for _ in range(3)], lr=1.0)
    settings = {"num_epochs": 1, "num_steps_per_epoch": 9, "discriminative_fine_tuning": True, "decay_factor": 0.5}
    rates = LearningRateScheduler.from_params(
        {"type": "slanted_triangular", **settings}, optimizer=optimizer
    ).get_values()
    assert [rate / rates[-1] for rate in rates] == approx([0.25, 0.5, 1])


def test_the_sigmoid_ramp_is_laine_and_ailas(config):  # noqa: F811
    trainer = samples.build_trainer(config("pseudo_labels", {"trainer.ramp": "sigmoid"}))
    assert [trainer.weight_at(epochs) for epochs in (0, 0.5, 1)] == approx([math.exp(-5), math.exp(-1.25), 1])


def test_the_mean_teachers_divergence_and_temperature(config):  # noqa: F811
    objective = {"type": "mean_teacher", "divergence": "kl", "temperature": 0.5}
    teacher = samples.build_trainer(config("pseudo_labels", {"trainer.objective": objective})).objective
    assert isinstance(teacher, MeanTeacher)
    distance = teacher.distance(torch.tensor([0.5, 0.5]).log(), torch.tensor([0.25, 0.75]).log())
    assert distance.item() == approx(0.1 * math.log(0.1 / 0.5) + 0.9 * math.log(0.9 / 0.5))


@pytest.mark.parametrize(
    "sampler", [{"type": "bucket", "batch_size": 5}, {"type": "max_tokens_sampler", "max_tokens": 600}]
)
def test_without_padding_noise_batches_do_not_overlap_in_length(sampler):
    indexers = {"tokens": SingleIdTokenIndexer()}
    instances = [Instance({"text": TextField(["a"] * length, indexers)}) for length in range(100, 130)]
    for noise in (0.0, 0.3):
        np.random.seed(0)
        batches = BatchSampler.from_params(sampler | {"padding_noise": noise}).get_batch_indices(instances)
        assert all(max(rows) - min(rows) < len(rows) for rows in batches) == (noise == 0)


@pytest.mark.parametrize("streaming", [{}, {"max_instances_in_memory": 8}], ids=["held", "streamed"])
def test_a_loader_collates_as_told_and_moves_its_batches(data, streaming):
    def first_batch(**options):
        reader = DatasetReader.from_params({"type": "text_classification_json"})
        loader = MultiProcessDataLoader(reader, data / "train.jsonl", batch_size=4, **streaming, **options)
        loader.index_with(Vocabulary.from_instances(loader.iter_instances()))
        return next(iter(loader))

    assert first_batch(collate_fn=lambda instances: {"count": [len(instances)]}) == {"count": [4]}
    assert first_batch(cuda_device=torch.device("meta"))["label"].is_meta


def test_a_task_has_its_shots_and_queries(config):  # noqa: F811
    sizes = {"data_loader.shots": 2, "data_loader.train_shots": 3, "data_loader.queries": 4}
    loader = samples.build_trainer(config("reptile", sizes)).data_loader
    scored, trained = next(loader.scored_tasks()), loader.training_task(0, 0, 0)
    assert (len(trained.support) / len(scored.support), len(scored.query) / len(scored.support)) == (3 / 2, 4 / 2)
