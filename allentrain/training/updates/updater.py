"""The one update: from a group of batches to a step of the optimizers."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import torch
from torch.nn.modules.batchnorm import _NormBase

from allentrain import distributed
from allentrain.common.checks import ConfigurationError, suggest
from allentrain.common.util import derive_seed
from allentrain.data import TensorDict
from allentrain.evaluation import Loss
from allentrain.metrics import WeightedMeans
from allentrain.nn.host import fetch_early, on_host
from allentrain.nn.randomness import seed_generators
from allentrain.nn.util import get_batch_size
from allentrain.training.engines import Engine
from allentrain.training.loop.stopwatch import Stopwatch
from allentrain.training.updates.optimization import Optimization

logger = logging.getLogger(__name__)

BatchGroup = list[TensorDict]
"""This process's batches for one update. It is empty when only other processes have any left."""
Objective = Callable[[TensorDict], Loss]
OfferBackward = Callable[[Loss, torch.Tensor], bool]
"""Is given a batch's loss and the number to back-propagate, and tells whether it has made that pass itself."""

OPTIMIZER_KEY = "optimizer"
DEFAULT_OPTIMIZER = "default"


@dataclass
class Update:
    """What came of one `optimize`. `losses` are this process's; all else is the same on every process."""

    optimizers: tuple[str, ...] = ()
    losses: list[Loss] = field(default_factory=list)
    loss: float = math.nan
    """The mean over the whole group."""
    weight: float = 0.0
    grad_norms: dict[str, float] = field(default_factory=dict)
    """Each optimizer's gradient norm, before clipping."""
    learning_rates: dict[str, list[float]] = field(default_factory=dict)
    applied: bool = False
    is_scratch: bool = False
    """Whether it was made inside `scratch`, and so has been undone."""

    def report_to(self, means: WeightedMeans) -> None:
        """Adds this process's numbers. The loss of a named optimizer is also reported under that name."""
        if not math.isfinite(self.loss):
            return
        for loss in self.losses:
            numbers = loss.means()
            if len(self.optimizers) == 1 and self.optimizers[0] != DEFAULT_OPTIMIZER:
                numbers.setdefault(f"{self.optimizers[0]}_loss", numbers["loss"])
            means(numbers, loss.weight)


class _Totals(NamedTuple):
    """Sums over the batches of an update."""

    weighted_loss: float
    weight: float
    summed_losses: float
    """How many of the batches' losses are sums, not means."""


class Updater:
    """Weights each batch so that any split of a group, over batches or over processes, gives the same gradient.

    A batch's weight is known only after its forward pass. So each back-propagates loss × weight ÷ the group's number
    of instances, and the sum is rescaled once the total weight is known.
    """

    def __init__(
        self,
        engine: Engine,
        optimizations: Mapping[str, Optimization],
        stopwatch: Stopwatch,
        max_skipped_updates: int,
        offer_backward: OfferBackward,
    ) -> None:
        self._offer_backward = offer_backward
        self._engine = engine
        self._optimizations = optimizations
        self._stopwatch = stopwatch
        self._max_skipped_updates = max_skipped_updates
        norms = [module for module in engine.model.modules() if isinstance(module, _NormBase)]
        self._statistics = [buffer for norm in norms for buffer in norm.buffers()]
        owned = [parameter for optimization in optimizations.values() for parameter in optimization.parameters.values()]
        distinct = set(owned)
        self._sets_overlap = len(distinct) < len(owned)
        self._left_out = {
            name: parameter
            for name, parameter in engine.model.named_parameters()
            if not parameter.requires_grad and parameter not in distinct
        }

    def update(
        self,
        objective: Objective,
        group: BatchGroup,
        instances: int,
        using: str | None,
        seed: int,
        on_gradients: Callable[[Update], None],
    ) -> Update:
        """`instances` counts the group's on all processes. The gradients stay until `clear_gradients`."""
        self._stopwatch.lap("other")
        statistics = [buffer.clone() for buffer in self._statistics]
        update = Update()
        share = partial(self._share, instances, using, update.losses, self._offer_backward)
        self._engine.backward(group, partial(self._run, objective, seed), share)
        is_sum = self._add_up(update, using)
        self._stopwatch.lap("backward")
        self._check_none_thawed()
        if update.weight:
            chosen = {name: self._optimizations[name] for name in update.optimizers}
            to_true_weights = 1 if is_sum else instances / update.weight
            for optimization in chosen.values():
                optimization.rescale(to_true_weights / self._scale(update.optimizers))
            on_gradients(update)
            self._apply_or_skip(update, chosen, seed)
        if not update.applied:  # A forward pass that was not finite has spoilt batch norm's running statistics.
            for current, before in zip(self._statistics, statistics, strict=True):
                current.copy_(before)
        self._stopwatch.lap("update")
        return update

    def try_out(self, objective: Objective, group: BatchGroup, instances: int, using: str | None, seed: int) -> Update:
        """Finds the mistakes that `update` would, but steps no optimizer and tells no callback."""
        update = Update()
        share = partial(self._share, instances, using, update.losses, lambda loss, value: False)
        self._engine.backward(group, partial(self._run, objective, seed), share)
        self._add_up(update, using)
        for name in update.optimizers:
            self._optimizations[name].check_takes_gradients()
        return update

    def clear_gradients(self) -> None:
        self._engine.clear_gradients()

    def _check_none_thawed(self) -> None:
        for name, parameter in self._left_out.items():
            if parameter.requires_grad and parameter.grad is not None:
                raise ConfigurationError(
                    f"{name} has been unfrozen, but it was frozen when the optimizers were built, so none has it.\n"
                    "Leave it trainable in the model, and freeze it in a callback's on_start."
                )

    def _run(self, objective: Objective, seed: int, index: int, batch: TensorDict) -> Loss:
        self._stopwatch.lap("backward")
        # Seeded by its place among all processes' batches, so dropout too is the same on any number of them.
        seed_generators(derive_seed(seed, index * distributed.world_size() + distributed.rank()))
        loss = self._engine.forward(objective, batch)
        if self._engine.device.type == "cuda":
            fetch_early([number for number in loss.scalars().values() if isinstance(number, torch.Tensor)])
        self._stopwatch.lap("forward")
        return loss

    def _share(
        self,
        instances: int,
        using: str | None,
        losses: list[Loss],
        offer_backward: OfferBackward,
        batch: TensorDict,
        loss: Loss,
    ) -> torch.Tensor | None:
        """Keeps a batch's loss, and gives the number to back-propagate for it."""
        if loss.value is None:
            raise ConfigurationError(
                f"The model returned no loss for a batch with the fields {', '.join(batch)}. Does the data have labels?"
            )
        losses.append(loss)
        if not loss.weight:
            return None
        scale = self._scale(self._names(using or loss.outputs.get(OPTIMIZER_KEY)))
        portion = (get_batch_size(batch) if loss.is_sum else loss.weight) / max(1, instances)
        factor = scale if loss.is_sum else scale * portion
        share = loss.value if factor == 1 else loss.value * factor
        if loss.penalty is not None:
            share = share + loss.penalty * (scale * portion)
        return share if share.requires_grad and not offer_backward(loss, share) else None

    def _names(self, choice: str | None) -> tuple[str, ...]:
        if choice is None and self._sets_overlap:
            raise ConfigurationError(
                f"The optimizers share parameters, so the model must return {OPTIMIZER_KEY!r} to choose one."
            )
        if choice is not None and choice not in self._optimizations:
            raise ConfigurationError(
                f"There is no optimizer {choice!r}. {suggest(choice, self._optimizations, 'optimizers')}"
            )
        return tuple(self._optimizations) if choice is None else (choice,)

    def _scale(self, names: Sequence[str]) -> float:
        loss_scale = self._optimizations[names[0]].loss_scale
        return loss_scale.value if loss_scale else 1.0

    def _add_up(self, update: Update, using: str | None) -> bool:
        """Adds up gradients, loss, weight and choices over the processes. Tells whether the loss is a sum."""
        weighed = [loss for loss in update.losses if loss.weight]
        options = [None, *self._optimizations]
        choices = [using or loss.outputs.get(OPTIMIZER_KEY) for loss in weighed]
        own_totals = _Totals(
            weighted_loss=sum(_weighted_value(loss) for loss in weighed),
            weight=sum(loss.weight for loss in weighed),
            summed_losses=sum(loss.is_sum for loss in weighed),
        )
        own_votes = [choices.count(option) for option in options]
        combined = self._engine.combine([*own_totals, *own_votes], self._optimizations.get(using or ""))
        totals = _Totals(*combined[: len(own_totals)])
        votes = combined[len(own_totals) :]
        chosen = [option for option, count in zip(options, votes, strict=True) if count]
        if len(chosen) > 1:
            raise ConfigurationError(
                f"The batches of one update chose different optimizers ({', '.join(map(str, chosen))}). "
                "Choose by the step, or do not accumulate gradients."
            )
        if 0 < totals.summed_losses < sum(votes):
            raise ConfigurationError("The losses of one update must be all sums or all means.")
        update.weight = totals.weight
        if update.weight:
            update.optimizers = self._names(chosen[0])
            update.loss = totals.weighted_loss / totals.weight
        return totals.summed_losses > 0

    def _apply_or_skip(self, update: Update, chosen: Mapping[str, Optimization], seed: int) -> None:
        update.grad_norms = {name: optimization.gradient_norm() for name, optimization in chosen.items()}
        update.learning_rates = {name: optimization.learning_rates for name, optimization in chosen.items()}
        loss_scale = chosen[update.optimizers[0]].loss_scale
        update.applied = all(map(math.isfinite, [update.loss, *update.grad_norms.values()]))
        if update.applied:
            for name, optimization in chosen.items():
                update.learning_rates[name] = optimization.apply(update.grad_norms[name], derive_seed(seed, name))
            if loss_scale:
                loss_scale.record_success()
        elif math.isfinite(update.loss) and loss_scale and loss_scale.back_off():
            logger.info("Skipped an update that overflowed in fp16. The loss scale is now %g.", loss_scale.value)
            for optimization in chosen.values():
                optimization.counts.skipped += 1
        else:
            fault = self._describe_fault(update, chosen)
            logger.warning("Skipped an update because %s.", fault)
            for optimization in chosen.values():
                optimization.skip(fault, self._max_skipped_updates)

    def _describe_fault(self, update: Update, chosen: Mapping[str, Optimization]) -> str:
        names = [name for optimization in chosen.values() for name in self._engine.non_finite_gradients(optimization)]
        is_loss_finite = math.isfinite(update.loss)
        if not names:
            return "the gradient's norm overflowed" if is_loss_finite else f"the loss was {update.loss}"
        more = f" and {len(names) - 8} more" if len(names) > 8 else ""
        gradients = f"the gradients of {', '.join(names[:8])}{more} were not finite"
        return gradients if is_loss_finite else f"the loss was {update.loss}, and {gradients}"


def _weighted_value(loss: Loss) -> float:
    if loss.value is None:
        return 0.0
    value = on_host(loss.value).item()
    return value if loss.is_sum else value * loss.weight
