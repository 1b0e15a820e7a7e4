"""The trainer that configs use, and that every variant subclasses."""

import logging
import math
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self, override

import torch

from allentrain import distributed
from allentrain.common import Lazy, Supplies
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.common.config.lazy import built
from allentrain.common.util import derive_seed, lazy_groups_of
from allentrain.data import DataLoader, TensorDict
from allentrain.data.data_loaders import IterableLoader
from allentrain.evaluation import Loss, Metrics
from allentrain.evaluation.loss import run_model
from allentrain.models import Model
from allentrain.training.callbacks import Callbacks, TrainerCallback, default_callbacks
from allentrain.training.checkpoints.checkpointer import Checkpointer
from allentrain.training.engines import Engine, Need, Precision
from allentrain.training.loop.loop import TrainingLoop
from allentrain.training.loop.parts import LoopParts
from allentrain.training.loop.progress import Limits, Progress
from allentrain.training.loop.rank_data import RankDataLayout
from allentrain.training.metric_tracker import MetricTracker
from allentrain.training.moving_average import MovingAverage
from allentrain.training.trainer import Trainer
from allentrain.training.updates.base_scheduler import Lengths
from allentrain.training.updates.freezing import enter_training_mode, matching_parameters
from allentrain.training.updates.optimization import (
    GradientNoise,
    LearningRateArgument,
    MomentumArgument,
    Optimization,
    OptimizerArgument,
)
from allentrain.training.updates.updater import DEFAULT_OPTIMIZER, BatchGroup
from allentrain.training.validation.timing import ValidationSchedule
from allentrain.training.validation.validator import MAIN_SET, Validator

logger = logging.getLogger(__name__)

Batches = DataLoader | Iterable[TensorDict]
OptimizationArgument = Annotated[Lazy[Optimization], Supplies("model_parameters", "engine", "lengths")]

_PER_OPTIMIZER = ("optimizer", "learning_rate_scheduler", "momentum_scheduler")


@Trainer.register("gradient_descent")
class GradientDescentTrainer(TrainingLoop):
    """Trains by gradient descent, with validation, early stopping, checkpoints and exact resume.

    A step is one group of batches. A variant overrides some of `batch_groups`, `compute_loss`, `train_step` and
    `validate`. Schedules are fitted to the run's length as they are built, so the constructor already calls
    `steps_in_epoch` and `updates_per_step`. Those may read `model`, `data_loader`, `accumulation`, `limits`, `progress`
    and what a subclass has set before `super().__init__`.

    Args:
        optimizer: Turns gradients into updates of the weights. Without one, Adam with its usual settings.
        data_loader: The training batches. In a config, they come from the top-level `data_loader`.
        patience: Stop after this many validations in a row without a better `validation_metric`.
        validation_metric: The score that chooses the best weights: a metric's name after `+` to maximize it, as in
            `+accuracy`, or `-` to minimize it. A list of those is summed.
        validation_data_loader: The validation batches. In a config, they come from `validation_data_path`.
        num_epochs: Stop after this many passes over the training data. With no limit at all, a run has 20.
        checkpointer: When checkpoints are saved, and how many are kept. With null, none is, and the run cannot resume.
        cuda_device: The number of the GPU to train on, or -1 for the CPU. Without it, the first GPU if there is one.
        max_steps: Stop after this many steps, even inside an epoch.
        max_seconds: Stop at the first step after this much training time, which adds up over resumes.
        min_epochs: `patience` cannot stop the run before this many epochs are done.
        min_steps: `patience` cannot stop the run before this many steps are done.
        validation_data_loaders: More validation sets, each of whose metrics starts with the set's name. In a config,
            they come from `validation_sets`.
        validation_schedule: When to validate. Without it, after each epoch.
        write_predictions: Write each validation's predictions to a file in the run's `predictions` folder.
        num_gradient_accumulation_steps: How many batches each process adds up for one step. It gives the update of
            a larger batch, in the memory of a small one.
        learning_rate_scheduler: Changes the learning rate during the run.
        momentum_scheduler: Changes the optimizer's momentum during the run.
        layer_lr_decay: Each layer of a pretrained transformer learns at this share of the rate of the layer above.
        grad_norm: Scale the gradient down whenever its norm is above this. true and false limit nothing.
        grad_norm_type: The p of the p-norm that is reported and that `grad_norm` limits, or "inf". Without it, 2.
        grad_clipping: Clamp each value of the gradient to plus or minus this, after `grad_norm`.
        gradient_noise: Adds Gaussian noise to the gradient, less with each update.
        optimizers: Several optimizers by name, each with its own parameters, schedules and clipping. The trainer's
            own keys are their defaults.
        no_grad: Regexes of the names of parameters to freeze. `train --dry-run` lists the names.
        max_skipped_updates: An update whose loss or gradient is not finite is skipped. This many in a row stop the run.
        scale_lr_by_world_size: Multiply the learning rates by the number of processes.
        end_epoch_with_first_rank: End an epoch as soon as one process has no data left, and leave out the others' rest.
        moving_average: Keeps an average of the weights, which is validated and archived in their place.
        engine: How several processes share the model, its gradients and the optimizer's state.
        precision: The number format of the forward pass; the weights stay in fp32. `auto` takes the fastest that the
            device supports. Without it, fp32.
        use_amp: Means a `precision` of `auto`, unless that key is given.
        grad_scaling: Under fp16, scale the loss up so that small gradients do not round to zero.
        compile: Compile the model with `torch.compile`: true, or that function's arguments.
        activation_checkpointing: Regexes of the names of modules that compute their activations again in the backward
            pass, which saves memory and costs time.
        replay: On a GPU, run our own modules as CUDA graphs, which spares the host most of its launches and takes
            up to a quarter of the GPU's memory.
        callbacks: Parts that watch or steer the run, such as `tensorboard`.
        enable_default_callbacks: Also run the built-in callbacks that report on the run, as on the console.
        seed: Decides the order of the batches and all of training's random draws. In a config, it comes from the
            top-level seeds.
        write_best_weights: Write the best weights to `best.safetensors` at the end. The `train` command leaves it off,
            as its archive has them.
        run_confidence_checks: Does nothing. It is accepted for AllenNLP's configs.
        ddp_accelerator: Does nothing, as `engine` has its job. It is accepted for AllenNLP's configs.
    """

    refused_keys = ("ddp_wrapped_model",)

    needs: Collection[Need] = ()
    """What a variant asks of the engine. One that cannot serve it is refused before training."""

    closed_methods = {  # noqa: RUF012
        **dict.fromkeys(
            ["_train_epoch", "_try_train", "_validation_loss"],
            "There is one loop. Override compute_loss, train_step, batch_groups or validate.",
        ),
        **dict.fromkeys(["clip_gradient", "rescale_gradients"], "Change gradients in a callback's on_backward_end."),
        "get_checkpoint_state": "Save a part with `track`.",
    }

    def __init__(
        self,
        model: Model,
        optimizer: OptimizerArgument | None = None,
        data_loader: Batches = (),
        patience: int | None = None,
        validation_metric: str | list[str] = "-loss",
        validation_data_loader: Batches | None = None,
        num_epochs: int | None = None,
        serialization_dir: str | None = None,
        checkpointer: Annotated[Lazy[Checkpointer], Supplies()] | Checkpointer | None = Lazy(Checkpointer),
        cuda_device: int | torch.device | None = None,
        *,
        max_steps: int | None = None,
        max_seconds: float | None = None,
        min_epochs: int = 0,
        min_steps: int = 0,
        validation_data_loaders: Mapping[str, Batches] | None = None,
        validation_schedule: ValidationSchedule | None = None,
        write_predictions: bool = False,
        num_gradient_accumulation_steps: int = 1,
        learning_rate_scheduler: LearningRateArgument = None,
        momentum_scheduler: MomentumArgument = None,
        layer_lr_decay: float | None = None,
        grad_norm: float | bool | None = None,
        grad_norm_type: float | str | None = None,
        grad_clipping: float | None = None,
        gradient_noise: GradientNoise | None = None,
        optimizers: Mapping[str, OptimizationArgument] | None = None,
        no_grad: Sequence[str] | None = None,
        max_skipped_updates: int = 10,
        scale_lr_by_world_size: bool | None = None,
        end_epoch_with_first_rank: bool = False,
        moving_average: Annotated[Lazy[MovingAverage], Supplies("parameters")] | MovingAverage | None = None,
        engine: Annotated[Lazy[Engine], Supplies("model")] | None = None,
        precision: Precision | None = None,
        use_amp: bool = False,
        grad_scaling: bool = True,
        compile: bool | dict[str, Any] = False,
        activation_checkpointing: Sequence[str] = (),
        replay: bool = False,
        callbacks: Sequence[TrainerCallback] | None = None,
        enable_default_callbacks: bool = True,
        seed: int | None = None,
        write_best_weights: bool = True,
        run_confidence_checks: bool = True,
        ddp_accelerator: distributed.DdpAccelerator | None = None,
        ddp_wrapped_model: None = None,
        **kwargs: Any,
    ) -> None:
        if ddp_wrapped_model is not None:
            raise ConfigurationError("Leave out ddp_wrapped_model: the engine shares the model between processes.")
        check_positive(
            num_gradient_accumulation_steps=num_gradient_accumulation_steps, max_skipped_updates=max_skipped_updates
        )
        # The data and the limits come first, as `steps_in_epoch` reads them while the schedules are built.
        self.model = model
        self.data_loader = IterableLoader.wrap(data_loader)
        self.accumulation = num_gradient_accumulation_steps
        self.limits = Limits(num_epochs, max_steps, max_seconds, min_epochs, min_steps)
        self.progress = Progress.starting(_shared_seed(seed))
        self._data_layout = RankDataLayout(self.data_loader, self.progress)

        built_engine = self._build_engine(
            engine or Lazy(Engine),
            no_grad or (),
            cuda_device=cuda_device,
            precision=precision or ("auto" if use_amp else "fp32"),
            grad_scaling=grad_scaling,
            compile=compile,
            activation_checkpointing=activation_checkpointing,
            replay=replay,
        )
        optimizations = self._build_optimizations(
            built_engine,
            optimizers,
            optimizer=optimizer,
            learning_rate_scheduler=learning_rate_scheduler,
            momentum_scheduler=momentum_scheduler,
            layer_lr_decay=layer_lr_decay,
            grad_norm=grad_norm,
            grad_norm_type=grad_norm_type,
            grad_clipping=grad_clipping,
            gradient_noise=gradient_noise,
            scale_lr_by_world_size=scale_lr_by_world_size,
        )
        built_engine.start(optimizations)
        all_callbacks = _build_callbacks(callbacks or (), enable_default_callbacks, serialization_dir)
        validator = Validator(
            built_engine,
            self.progress,
            _validation_sets(validation_data_loader, validation_data_loaders or {}),
            validation_schedule or ValidationSchedule(),
            self._build_tracker(validation_metric, patience),
            predictions_folder=Path(serialization_dir or ".") / "predictions" if write_predictions else None,
            on_batch=partial(all_callbacks.after_validation_batch, self),
        )
        parts = LoopParts(
            engine=built_engine,
            limits=self.limits,
            progress=self.progress,
            optimizations=optimizations,
            validator=validator,
            callbacks=all_callbacks,
            moving_average=built(moving_average, parameters=self._trainable_parameters()),
            checkpointer=_build_checkpointer(checkpointer, serialization_dir),
            max_skipped_updates=max_skipped_updates,
            end_epoch_with_first_rank=end_epoch_with_first_rank,
            write_best_weights=write_best_weights,
        )
        super().__init__(parts, serialization_dir=serialization_dir, cuda_device=cuda_device, **kwargs)
        self.track("shards", self._data_layout)
        self._check_validation_suffices(has_patience=patience is not None)

    @override
    def batch_groups(self) -> Iterator[BatchGroup]:
        progress = self.progress
        if self.data_loader.is_sharded:
            start = progress.epoch_steps * self.accumulation
            stride = 1
        else:
            start = progress.epoch_batches + distributed.rank()
            stride = distributed.world_size()
        batches = self.data_loader.batches(progress.data_seed, progress.epoch, start, stride)
        return lazy_groups_of(batches, self.accumulation)

    @classmethod
    def from_partial_objects(cls, model: Model, serialization_dir: str, data_loader: Batches, **kwargs: Any) -> Self:
        """The constructor, which itself takes parts that are `Lazy`."""
        return cls(model=model, serialization_dir=serialization_dir, data_loader=data_loader, **kwargs)

    def batch_outputs(self, batch: TensorDict, for_training: bool) -> dict[str, Any]:
        """The model's outputs."""
        return run_model(self.model, batch)

    def compute_loss(self, batch: TensorDict) -> Loss:
        loss = Loss.among(self.batch_outputs(batch, self.model.training), self.model, batch)
        loss.penalty = self.model.get_regularization_penalty()
        return loss

    @override
    def train_step(self, group: BatchGroup) -> None:
        self.optimize(self.compute_loss, group)

    @override
    def validate(self) -> Metrics:
        return self.validator.score(self.compute_loss)

    @override
    def steps_in_epoch(self, epoch: int) -> int | None:
        if self.data_loader.is_sharded:
            batches = self._data_layout.most_batches
            batches_per_step = self.accumulation
        else:
            batches = self.data_loader.num_batches(self.progress.data_seed, epoch)
            batches_per_step = self.accumulation * distributed.world_size()
        return None if batches is None else math.ceil(batches / batches_per_step)

    def rescale_gradients(self) -> float:
        """Scales the gradients down to `grad_norm`, as each update does, and gives their largest norm before."""
        optimizations = self.optimizations.values()
        return max(optimization.limit_norm(optimization.gradient_norm()) for optimization in optimizations)

    def clip_gradient(self) -> None:
        """Clamps the gradients to `grad_clipping`, as each update does."""
        for optimization in self.optimizations.values():
            optimization.limit_values()

    @property
    def optimizer(self) -> torch.optim.Optimizer:
        """The optimizer or, of several, the first."""
        return next(iter(self.optimizations.values())).optimizer

    def _trainable_parameters(self) -> list[tuple[str, torch.nn.Parameter]]:
        return [(name, parameter) for name, parameter in self.model.named_parameters() if parameter.requires_grad]

    def _build_engine(self, lazy_engine: Lazy[Engine], no_grad: Sequence[str], **settings: Any) -> Engine:
        """Freezes first, as an engine may shard the model by what trains."""
        for parameter in matching_parameters(self.model, no_grad, "no_grad").values():
            parameter.requires_grad_(False)
        enter_training_mode(self.model)
        engine = lazy_engine.construct(model=self.model, **settings)
        engine.require(self.needs, type(self).__name__)
        return engine

    def _build_optimizations(
        self, engine: Engine, named: Mapping[str, Lazy[Optimization]] | None, **settings: Any
    ) -> dict[str, Optimization]:
        """The trainer's own `settings` make the one optimization or, with `named` ones, are their defaults."""
        trainable = self._trainable_parameters()
        settings = {key: value for key, value in settings.items() if value is not None}

        def build(name: str, optimization: Lazy[Optimization]) -> Optimization:
            lengths = partial(self._schedule_lengths, name)
            return optimization.construct(model_parameters=trainable, engine=engine, lengths=lengths, **settings)

        if not named:
            return {DEFAULT_OPTIMIZER: build(DEFAULT_OPTIMIZER, Lazy(Optimization))}
        if any(key in settings and not isinstance(settings[key], Lazy) for key in _PER_OPTIMIZER):
            raise ConfigurationError(
                "Several optimizers cannot share an optimizer or a scheduler that is already built."
            )
        optimizations = {name: build(name, optimization) for name, optimization in named.items()}
        covered = {name for optimization in optimizations.values() for name in optimization.parameters}
        if missed := [name for name, _ in trainable if name not in covered]:
            raise ConfigurationError(f"No optimizer has {', '.join(missed[:5])}. Add them to one, or to no_grad.")
        return optimizations

    def _schedule_lengths(self, optimizer: str) -> Lengths:
        """In that optimizer's updates."""
        in_steps = Lengths.of_run(self.limits.num_epochs, self.limits.max_steps, self.steps_in_epoch)
        return in_steps.scaled(self.updates_per_step(optimizer))

    def _build_tracker(self, validation_metric: str | list[str], patience: int | None) -> MetricTracker:
        return MetricTracker(validation_metric, patience)

    def _check_validation_suffices(self, has_patience: bool) -> None:
        if not self.validator.loaders:
            if has_patience:
                logger.warning("patience has no effect, as there is no validation data.")
            if any(optimization.schedules.watch_metric for optimization in self.optimizations.values()):
                raise ConfigurationError("The schedule follows the validation metric, so it needs validation data.")
        if self.validator.schedule.needs_epoch_length and self.steps_in_epoch(0) is None:
            raise ConfigurationError(
                "The data loader has no length, so validate by every_steps, not by a fraction of an epoch."
            )


def _shared_seed(seed: int | None) -> int:
    """The primary process's, on every process."""
    return distributed.broadcast(derive_seed(torch.initial_seed() if seed is None else seed))


def _build_callbacks(chosen: Sequence[TrainerCallback], with_defaults: bool, folder: str | None) -> Callbacks:
    if not with_defaults:
        return Callbacks(chosen)
    return Callbacks.with_defaults(chosen, default_callbacks(folder and os.fspath(folder)))


def _build_checkpointer(
    checkpointer: Lazy[Checkpointer] | Checkpointer | None, folder: str | None
) -> Checkpointer | None:
    if not isinstance(checkpointer, Lazy):
        return checkpointer
    return None if folder is None else checkpointer.construct(serialization_dir=folder)


def _validation_sets(main: Batches | None, others: Mapping[str, Batches]) -> dict[str, DataLoader]:
    sets = {MAIN_SET: main, **others}
    return {name: IterableLoader.wrap(batches) for name, batches in sets.items() if batches is not None}
