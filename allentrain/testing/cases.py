"""Base classes for tests of users' own models, for pytest."""

import json
import shutil
from collections.abc import Collection, Iterable
from copy import deepcopy
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple

import torch
from torch.nn.modules.batchnorm import _BatchNorm

from allentrain.common import Params
from allentrain.common.config.params import Overrides
from allentrain.common.file_utils import PathOrUrl
from allentrain.data import Batch, DatasetReader, TensorDict, Vocabulary
from allentrain.data.batch import allennlp_collate
from allentrain.evaluation import Metrics
from allentrain.experiments import Experiment, train_model
from allentrain.experiments.runs.file_names import METRICS_NAME
from allentrain.models import Model, load_archive
from allentrain.models.model import evaluation_mode
from allentrain.nn.randomness import seed_generators
from allentrain.nn.util import move_to_device
from allentrain.training import GradientDescentTrainer


class AllenNlpTestCase:
    """Gives each test an empty folder, `TEST_DIR`."""

    def setup_method(self) -> None:
        self.TEST_DIR = Path(mkdtemp(prefix="allentrain-test-"))

    def teardown_method(self) -> None:
        shutil.rmtree(self.TEST_DIR)


class ModelTestCase(AllenNlpTestCase):
    """Checks that a model trains, saves and loads, and that batch mates change none of its outputs."""

    def set_up_model(
        self,
        param_file: PathOrUrl,
        dataset_file: PathOrUrl,
        serialization_dir: PathOrUrl | None = None,
        seed: int | None = None,
    ) -> None:
        """Sets `model`, `vocab`, `instances` and `dataset`, which is a batch of them all."""
        if seed is not None:
            seed_generators(seed)
        self.param_file = param_file
        params = Params.from_file(param_file)
        folder = serialization_dir and str(serialization_dir)
        reader = DatasetReader.from_params(params["dataset_reader"], serialization_dir=folder)
        self.instances = list(reader.read(dataset_file))
        self.vocab = Vocabulary.from_params(params.get("vocabulary") or {}, instances=self.instances)
        self.model = Model.from_params(params["model"], vocab=self.vocab, serialization_dir=folder)
        self.dataset = Batch(self.instances)
        self.dataset.index_instances(self.vocab)

    def test_model_batch_norm_verification(self) -> None:
        """A bias just before a batch norm is cancelled by it."""
        model = getattr(self, "model", None)
        if model is None or not any(isinstance(module, _BatchNorm) for module in model.modules()):
            return
        calls = _calls_of_layers(deepcopy(model), self.dataset.as_tensor_dict())
        biased = {id(call.output): call.name for call in calls if getattr(call.layer, "bias", None) is not None}
        for call in calls:
            if isinstance(call.layer, _BatchNorm) and id(call.inputs[0]) in biased:
                raise AssertionError(f"{call.name} cancels the bias of {biased[id(call.inputs[0])]}.")

    def ensure_model_can_train_save_and_load(
        self,
        param_file: PathOrUrl,
        tolerance: float = 1e-4,
        cuda_device: int = -1,
        gradients_to_ignore: Collection[str] | None = None,
        overrides: Overrides = "",
        metric_to_check: str | None = None,
        metric_terminal_value: float | None = None,
        metric_tolerance: float = 1e-4,
        disable_dropout: bool = True,
        which_loss: str = "loss",
        seed: int | None = None,
    ) -> tuple[Model, Model]:
        """Returns the trained model, and the one that was loaded from its archive."""
        params = Params.from_file(param_file, overrides)
        if seed is not None:
            params = params.with_overrides({"random_seed": seed})
        run = self.TEST_DIR / "save_and_load_test"
        model: Any = train_model(params, run, force=True)
        _check_score(
            json.loads((run / METRICS_NAME).read_text()), metric_to_check, metric_terminal_value, metric_tolerance
        )
        loaded = load_archive(run, cuda_device).model
        self.assert_fields_equal(loaded.state_dict(), model.state_dict(), "weights", tolerance)

        experiment = Experiment.from_params(params, serialization_dir=str(run))
        loader = experiment.loaders.get("validation", experiment.loaders["train"])
        loader.index_with(loaded.vocab)
        _, batch = next(loader.evaluation_batches())
        self.check_model_computes_gradients_correctly(model, batch, gradients_to_ignore, disable_dropout, which_loss)
        self.assert_fields_equal(_outputs(loaded, batch), _outputs(model, batch), "outputs", tolerance)
        return model, loaded

    def ensure_model_can_train(
        self,
        trainer: GradientDescentTrainer,
        gradients_to_ignore: Collection[str] | None = None,
        metric_to_check: str | None = None,
        metric_terminal_value: float | None = None,
        metric_tolerance: float = 1e-4,
        disable_dropout: bool = True,
    ) -> None:
        _check_score(trainer.train(), metric_to_check, metric_terminal_value, metric_tolerance)
        batch = next(trainer.data_loader.batches(0, 0))
        self.check_model_computes_gradients_correctly(trainer.model, batch, gradients_to_ignore, disable_dropout)

    def assert_fields_equal(self, field1: Any, field2: Any, name: str, tolerance: float = 1e-6) -> None:
        """Through nested dicts and lists."""
        if isinstance(field1, list | tuple):
            field1, field2 = dict(enumerate(field1)), dict(enumerate(field2))
        if isinstance(field1, dict):
            if field1.keys() != field2.keys():
                raise AssertionError(f"{name} has {list(field1)} on one side, and {list(field2)} on the other.")
            for key, value in field1.items():
                self.assert_fields_equal(value, field2[key], f"{name}.{key}", tolerance)
        elif isinstance(field1, float) or hasattr(field1, "dtype"):
            torch.testing.assert_close(
                field1, field2, rtol=tolerance, atol=tolerance, check_device=False, msg=lambda why: f"{name}: {why}"
            )
        elif field1 != field2:
            raise AssertionError(f"{name} is {field1!r} on one side, and {field2!r} on the other.")

    @staticmethod
    def check_model_computes_gradients_correctly(
        model: Model,
        model_batch: TensorDict,
        params_to_ignore: Collection[str] | None = None,
        disable_dropout: bool = True,
        which_loss: str = "loss",
    ) -> None:
        """Every trainable parameter must get a gradient that is not all zeros."""
        model = deepcopy(model).train()
        model.zero_grad()
        for module in model.modules():
            if disable_dropout and isinstance(module, torch.nn.Dropout):
                module.p = 0
        model(**move_to_device(model_batch, model._get_prediction_device()))[which_loss].backward()
        ignored = params_to_ignore or ()
        idle = [name for name, parameter in model.named_parameters() if _is_idle(parameter) and name not in ignored]
        if idle:
            raise AssertionError(f"These parameters get no gradient: {', '.join(idle)}.")

    def ensure_batch_predictions_are_consistent(self, keys_to_ignore: Iterable[str] = ()) -> None:
        """Each instance's outputs must be the same alone as in a batch, but for padding."""
        together = _outputs(self.model, allennlp_collate(self.instances))
        ignored = set(keys_to_ignore)
        for row, instance in enumerate(self.instances):
            for key, outputs in _outputs(self.model, allennlp_collate([instance])).items():
                if "loss" in key or key in ignored or getattr(outputs, "ndim", 1) == 0:
                    continue
                alone, among = outputs[0], together[key][row]
                if isinstance(alone, torch.Tensor):
                    among = among[tuple(map(slice, alone.shape))]
                self.assert_fields_equal(alone, among, f"{key} of instance {row}", 1e-5)


class _Call(NamedTuple):
    name: str
    layer: torch.nn.Module
    inputs: tuple[Any, ...]
    output: Any


def _calls_of_layers(model: Model, batch: TensorDict) -> list[_Call]:
    """Of the modules that hold no other. Their hooks stay on."""
    calls: list[_Call] = []

    def record(name: str, layer: torch.nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        calls.append(_Call(name, layer, inputs, output))

    for name, module in model.named_modules():
        if not list(module.children()):
            module.register_forward_hook(partial(record, name))
    model(**batch)
    return calls


def _is_idle(parameter: torch.nn.Parameter) -> bool:
    return parameter.requires_grad and (parameter.grad is None or not parameter.grad.to_dense().any())


@torch.no_grad()
def _outputs(model: Model, batch: TensorDict) -> dict[str, Any]:
    with evaluation_mode(model):
        return model(**move_to_device(batch, model._get_prediction_device()))


def _check_score(metrics: Metrics, name: str | None, expected: float | None, tolerance: float) -> None:
    if name is None:
        return
    score = metrics.get(f"best_validation_{name}", metrics.get(f"training_{name}"))
    if score is None or (expected is not None and not abs(score - expected) < tolerance):
        raise AssertionError(f"{name} is {score}, not {expected}.")
