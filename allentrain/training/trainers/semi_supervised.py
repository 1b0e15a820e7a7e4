"""Training on labelled and unlabelled data."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated, Any, Literal, cast

from overrides import override

from allentrain.common import Lazy, Supplies
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.data import TensorDict
from allentrain.data.data_loaders import IterableLoader
from allentrain.evaluation import Loss, Metrics
from allentrain.training.gradient_descent import Batches, GradientDescentTrainer
from allentrain.training.trainer import Resettable, Trainer
from allentrain.training.unlabelled import Mixer, Mixing, Stream, StreamGroup, UnlabelledObjective
from allentrain.training.updates.updater import BatchGroup


@Trainer.register("semi_supervised")
class SemiSupervisedTrainer(GradientDescentTrainer):
    """Each step is on one stream: labelled, with the model's loss, or unlabelled, with the weighted `objective`.

    Args:
        objective: The loss on unlabelled batches.
        unlabelled_data_loader: The unlabelled batches. In a config, they come from `unlabelled_data_path`.
        mixing: The order of an epoch's steps. `alternating` takes the streams in turn, and repeats the shorter;
            `proportional` spreads one pass over each evenly; `sequential` takes all the labelled steps first.
        warmup_epochs: So many epochs at the start use the labelled data alone.
        unlabelled_weight: What the unlabelled loss is multiplied by, once any ramp is over.
        ramp_epochs: The weight rises to `unlabelled_weight` over this many epochs after the warm-up.
        ramp: The shape of that rise. `sigmoid` is exp(-5 (1 - x)²), where x is the share of the ramp that is done.
    """

    def __init__(
        self,
        *,
        objective: Annotated[Lazy[UnlabelledObjective], Supplies("trainer", "stream")] = Lazy(UnlabelledObjective),
        unlabelled_data_loader: Batches | None = None,
        mixing: Mixing = "alternating",
        warmup_epochs: int = 0,
        unlabelled_weight: float = 1.0,
        ramp_epochs: float = 0.0,
        ramp: Literal["linear", "sigmoid"] = "linear",
        **kwargs: Any,
    ) -> None:
        if unlabelled_data_loader is None:
            raise ConfigurationError("The semi_supervised trainer needs an unlabelled_data_path, by train_data_path.")
        if min(warmup_epochs, ramp_epochs) < 0:
            raise ConfigurationError("warmup_epochs and ramp_epochs cannot be negative.")
        check_positive(unlabelled_weight=unlabelled_weight)
        self.unlabelled_data_loader = IterableLoader.wrap(unlabelled_data_loader)
        self.mixing = mixing
        self.warmup_epochs = warmup_epochs
        self.unlabelled_weight = unlabelled_weight
        self.ramp_epochs = ramp_epochs
        self.ramp = ramp
        super().__init__(**kwargs)
        # Patience must not end the run before the unlabelled data has had a whole epoch at its full weight.
        self.limits.min_epochs = max(self.limits.min_epochs, warmup_epochs + math.ceil(ramp_epochs) + 1)
        self.objective = objective.construct(trainer=self, stream=self.mixer.unlabelled)
        self.track("objective", self.objective)

    @cached_property
    def mixer(self) -> Mixer:
        labelled = Stream("labelled", self.data_loader, self.accumulation)
        unlabelled = Stream("unlabelled", self.unlabelled_data_loader, self.accumulation)
        return Mixer(labelled, unlabelled, self.mixing, self.warmup_epochs)

    @override
    def prepare(self, reset: Collection[Resettable] = ()) -> None:
        super().prepare(reset)
        self.objective.check()

    @override
    def steps_in_epoch(self, epoch: int) -> int | None:
        return len(self.mixer.order(self.progress.data_seed, epoch))

    @override
    def batch_groups(self) -> Iterator[BatchGroup]:
        return self.mixer.groups(self.progress)

    @override
    def train_step(self, group: BatchGroup) -> None:
        step = cast(StreamGroup, group)
        if step.is_labelled:
            self.optimize(self.labelled_loss, group)
        else:
            weighted_loss = partial(self.unlabelled_loss, self.weight_at(step.epochs))
            self.optimize(weighted_loss, self.objective.with_targets(group))
        if step.epochs > 0:
            self.objective.after_step()

    @override
    def validate(self) -> Metrics:
        return super().validate() | self.objective.validate()

    def weight_at(self, epochs_after_warmup: float) -> float:
        share = min(1.0, epochs_after_warmup / self.ramp_epochs) if self.ramp_epochs else 1.0
        return self.unlabelled_weight * (share if self.ramp == "linear" else math.exp(-5 * (1 - share) ** 2))

    def labelled_loss(self, batch: TensorDict) -> Loss:
        loss = self.compute_loss(batch)
        return replace(loss, outputs=loss.outputs | {"labelled_loss": loss.unread_means().get("loss")})

    def unlabelled_loss(self, weight: float, batch: TensorDict) -> Loss:
        loss = self.objective.loss(batch)
        outputs = loss.outputs | {"unlabelled_loss": loss.unread_means().get("loss"), "unlabelled_weight": weight}
        return replace(loss, value=None if loss.value is None else weight * loss.value, outputs=outputs)
