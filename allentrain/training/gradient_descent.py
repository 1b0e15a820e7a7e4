"""The trainer that configs use, and that every variant subclasses."""

import logging
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated, Any, Self

import torch
from typing_extensions import override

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
from allentrain.training.loop.progress import Limits, Progress
from allentrain.training.loop.rank_data import Shards
from allentrain.training.metric_tracker import MetricTracker
from allentrain.training.moving_average import MovingAverage
from allentrain.training.trainer import Trainer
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


@Trainer.register("gradient_descent")
class GradientDescentTrainer(TrainingLoop):
    """Assembles the parts of the loop from config keys, which docs/training.md lists.

    A variant overrides some of `batch_groups`, `compute_loss`, `train_step` and `validate`.
    """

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
        callbacks: Sequence[TrainerCallback] | None = None,
        enable_default_callbacks: bool = True,
        seed: int | None = None,
        write_best_weights: bool = True,
        run_confidence_checks: bool = True,
        ddp_accelerator: distributed.DdpAccelerator | None = None,
        ddp_wrapped_model: None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(serialization_dir, cuda_device, **kwargs)
        if ddp_wrapped_model is not None:
            raise ConfigurationError("Leave out ddp_wrapped_model: the engine shares the model between processes.")
        self.model, self._writes_best_weights = model, write_best_weights
        check_positive(
            num_gradient_accumulation_steps=num_gradient_accumulation_steps, max_skipped_updates=max_skipped_updates
        )
        self.data_loader = IterableLoader.wrap(data_loader)
        self.accumulation = num_gradient_accumulation_steps
        self.limits = Limits(num_epochs, max_steps, max_seconds, min_epochs, min_steps)
        self.progress = Progress.starting(
            distributed.broadcast(derive_seed(torch.initial_seed() if seed is None else seed))
        )

        self._shards = Shards(self.data_loader, self.progress)
        for parameter in matching_parameters(model, no_grad or (), "no_grad").values():
            parameter.requires_grad_(False)
        enter_training_mode(model)
        self.engine = (engine or Lazy(Engine)).construct(
            model=model,
            cuda_device=cuda_device,
            precision=precision or ("auto" if use_amp else "fp32"),
            grad_scaling=grad_scaling,
            compile=compile,
            activation_checkpointing=activation_checkpointing,
        )
        self.engine.require(self.needs, type(self).__name__)
        self.optimizations = self._build_optimizations(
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
        self.engine.start(self.optimizations)
        self.moving_average = built(moving_average, parameters=self._trainable_parameters())
        if serialization_dir is None and isinstance(checkpointer, Lazy):
            checkpointer = None
        self.checkpointer = built(checkpointer, serialization_dir=serialization_dir)
        self.callbacks = Callbacks.with_defaults(
            callbacks or (), default_callbacks(self.serialization_dir) if enable_default_callbacks else ()
        )

        sets = {MAIN_SET: validation_data_loader, **(validation_data_loaders or {})}
        self.validator = Validator(
            self.engine,
            self.progress,
            {name: IterableLoader.wrap(batches) for name, batches in sets.items() if batches is not None},
            validation_schedule or ValidationSchedule(),
            MetricTracker(validation_metric, patience),
            Path(serialization_dir or ".") / "predictions" if write_predictions else None,
            partial(self.callbacks.after_validation_batch, self),
        )
        if patience is not None and not self.validator.loaders:
            logger.warning("patience has no effect, as there is no validation data.")
        if not self.validator.loaders and any(each.schedules.watch_metric for each in self.optimizations.values()):
            raise ConfigurationError("The schedule follows the validation metric, so it needs validation data.")
        if self.validator.schedule.needs_epoch_length and self.steps_in_epoch(0) is None:
            raise ConfigurationError(
                "The data loader has no length, so validate by every_steps, not by a fraction of an epoch."
            )
        self._connect_parts(max_skipped_updates, end_epoch_with_first_rank)
        self.track("shards", self._shards)

    @override
    def batch_groups(self) -> Iterator[BatchGroup]:
        progress, loader = self.progress, self.data_loader
        if loader.is_sharded:
            start, step = progress.epoch_steps * self.accumulation, 1
        else:
            start, step = progress.epoch_batches + distributed.rank(), distributed.world_size()
        return lazy_groups_of(loader.batches(progress.data_seed, progress.epoch, start, step), self.accumulation)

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
            batches, sharers = self._shards.most_batches, 1
        else:
            batches, sharers = self.data_loader.num_batches(self.progress.data_seed, epoch), distributed.world_size()
        return None if batches is None else math.ceil(batches / (self.accumulation * sharers))

    def updates_per_step(self, optimizer: str) -> float:
        """How often that optimizer steps in a `train_step`, on average. Its schedules' lengths follow from this."""
        return 1

    def rescale_gradients(self) -> float:
        """Scales the gradients down to `grad_norm`, as each update does, and gives their largest norm before."""
        return max(each.limit_norm(each.gradient_norm()) for each in self.optimizations.values())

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

    def _build_optimizations(
        self, named: Mapping[str, Lazy[Optimization]] | None, **settings: Any
    ) -> dict[str, Optimization]:
        """The trainer's own `settings` make the one optimization or, with `named` ones, are their defaults."""
        trainable = self._trainable_parameters()
        settings = {key: value for key, value in settings.items() if value is not None}
        if named and not all(isinstance(settings.get(key, Lazy(dict)), Lazy) for key in _PER_OPTIMIZER):
            raise ConfigurationError(
                "Several optimizers cannot share an optimizer or a scheduler that is already built."
            )
        optimizations = {
            name: each.construct(
                model_parameters=trainable, engine=self.engine, lengths=partial(self._lengths, name), **settings
            )
            for name, each in (named or {DEFAULT_OPTIMIZER: Lazy(Optimization)}).items()
        }
        covered = {name for optimization in optimizations.values() for name in optimization.parameters}
        if named and (missed := [name for name, _ in trainable if name not in covered]):
            raise ConfigurationError(f"No optimizer has {', '.join(missed[:5])}. Add them to one, or to no_grad.")
        return optimizations

    def _lengths(self, optimizer: str) -> dict[str, int]:
        """Whichever of the lengths that schedules ask for can be worked out, in that optimizer's updates."""
        epochs, total, per_epoch = self.limits.num_epochs, self.limits.max_steps, self.steps_in_epoch(0)
        epochs = 1 if epochs == 0 else epochs  # A schedule is built even if it will never run.
        if per_epoch and (epochs or total):
            steps = 0
            for epoch in count():
                if epoch == epochs or (total and steps >= total):
                    break
                steps += self.steps_in_epoch(epoch) or per_epoch
            epochs, total = epoch, min(steps, total or steps)
        rate = self.updates_per_step(optimizer)
        in_steps = {"num_steps_per_epoch": per_epoch, "num_training_steps": total}
        lengths = {name: math.ceil(steps * rate) for name, steps in in_steps.items() if steps}
        return lengths | ({"num_epochs": epochs} if epochs else {})


_PER_OPTIMIZER = ("optimizer", "learning_rate_scheduler", "momentum_scheduler")
