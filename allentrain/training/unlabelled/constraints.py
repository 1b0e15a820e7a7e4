"""Primal-dual training with constraints (Nandwani et al. 2019)."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, override

import torch

from allentrain.common import Lazy, Params
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.common.util import derive_seed
from allentrain.data import TensorDict, Vocabulary
from allentrain.data.multitask.batches import TASK_KEY
from allentrain.evaluation import Loss, Metrics
from allentrain.models import Model
from allentrain.nn.host import to_device
from allentrain.nn.util import get_batch_size
from allentrain.training.engines import DdpEngine
from allentrain.training.optimizers import Optimizer
from allentrain.training.unlabelled.distributions import gold_fields
from allentrain.training.unlabelled.objective import UnlabelledObjective
from allentrain.training.unlabelled.rules import IndexedRule, Rule
from allentrain.training.updates.optimization import Optimization, OptimizerArgument
from allentrain.training.updates.updater import BatchGroup
from allentrain.training.validation.validator import with_prefix


class Multipliers(Model):
    """Apart from the trained model, so that they are not averaged, sharded or archived with its weights."""

    def __init__(self, size: int, optimizer: OptimizerArgument, rate_decay: float) -> None:
        super().__init__(Vocabulary())
        self.values = torch.nn.Parameter(torch.zeros(size))
        self.optimization = Optimization(
            list(self.named_parameters()), DdpEngine(self, cuda_device=-1), optimizer=optimizer
        )
        (self._first_rate,) = self.optimization.learning_rates
        self._rate_decay = rate_decay

    def ascend(self, violations: Sequence[float]) -> None:
        """The violations are the loss's gradient in the multipliers. Optimizers descend, so they get its negative."""
        if all(map(math.isfinite, violations)):
            for group in self.optimization.optimizer.param_groups:
                group["lr"] = self._first_rate / (1 + self._rate_decay * self.optimization.counts.applied)
            self.values.grad = -torch.tensor(violations)
            self.optimization.apply(math.hypot(*violations), seed=0)
            self.values.detach().clamp_(min=0)


@UnlabelledObjective.register("constraints")
class Constraints(UnlabelledObjective):
    """The loss is the sum over `rules` of multiplier × violation. The multipliers start at 0.

    Args:
        rules: What the predictions of one task must imply for another's.
        optimizer: Raises the multipliers, by gradient ascent on a fresh batch. Without one, SGD with a rate of 1.
        interval: How many steps after the warm-up the multipliers are first updated.
        interval_growth: Each later wait for an update of the multipliers is this many steps longer than the last.
        rate_decay: The multipliers' update t, from 0, has the optimizer's rate over 1 + `rate_decay` × t.
    """

    def __init__(
        self,
        rules: Sequence[Rule],
        *,
        optimizer: OptimizerArgument | None = None,
        interval: int = 10,
        interval_growth: int = 0,
        rate_decay: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_positive(interval=interval)
        if min(interval_growth, rate_decay) < 0:
            raise ConfigurationError("interval_growth and rate_decay cannot be negative.")
        if not rules:
            raise ConfigurationError("rules must have at least one rule.")
        if repeated := [name for name, times in Counter(rule.name for rule in rules).items() if times > 1]:
            raise ConfigurationError(f"The rule {repeated[0]} is given twice. List all of its allowed tags in one.")
        self.rules = [IndexedRule(rule, self.trainer.model) for rule in rules]
        optimizer = optimizer or Lazy(Optimizer, Params({"type": "sgd", "lr": 1.0}))
        self.multipliers = Multipliers(len(rules), optimizer, rate_decay)
        self._interval = interval
        self._interval_growth = interval_growth
        self.dual_steps = 0
        self._steps_waited = 0
        self._hidden_fields = {TASK_KEY, *gold_fields(self.trainer.model)}
        self._fresh_groups: Iterator[BatchGroup] | None = None

    @override
    def loss(self, batch: TensorDict) -> Loss:
        # With no task and no labels, a validation batch too goes through every head.
        tasks = self.predict({name: value for name, value in batch.items() if name not in self._hidden_fields})
        violations = torch.stack([rule.violation(tasks).mean() for rule in self.rules])
        broken = torch.stack([rule.times_broken(tasks) for rule in self.rules]).sum(0)
        multipliers = self.multipliers.values.detach()
        outputs = {"violation_rate": (broken > 0).float().mean(), "violations_per_instance": broken.float().mean()}
        loss = (to_device(multipliers, violations.device) * violations).sum()
        found = violations.detach().cpu()  # The one wait for the device: there may be no backward pass to make.
        for rule, violation, multiplier in zip(self.rules, found.tolist(), multipliers.tolist(), strict=True):
            outputs |= {f"violation_{rule.name}": violation, f"lambda_{rule.name}": multiplier}
        # With nothing to learn there is no gradient, as even a zero one would let momentum move the weights.
        return Loss(loss if (multipliers * found).any() else loss.detach(), get_batch_size(batch), outputs=outputs)

    @override
    def after_step(self) -> None:
        self._steps_waited += 1
        if self._steps_waited >= self._interval + self._interval_growth * self.dual_steps:
            if self._fresh_groups is None:
                seed = derive_seed(self.trainer.progress.seed, "dual")
                self._fresh_groups = self.stream.groups(seed, 0, self.dual_steps)
            means = self.measure(self.loss, next(self._fresh_groups))
            self.multipliers.ascend([means[f"violation_{rule.name}"] for rule in self.rules])
            self.dual_steps += 1
            self._steps_waited = 0

    @override
    def validate(self) -> Metrics:
        metrics: Metrics = {}
        for name, loader in self.trainer.validator.loaders.items():
            means = self.measure(self.loss, loader)
            metrics |= with_prefix(name, {key: mean for key, mean in means.items() if key.startswith("violation")})
        multipliers = zip(self.rules, self.multipliers.values.tolist(), strict=True)
        return metrics | {f"lambda_{rule.name}": multiplier for rule, multiplier in multipliers}

    @override
    def state_dict(self) -> dict[str, Any]:
        return {
            "multipliers": self.multipliers.state_dict(),
            "optimization": self.multipliers.optimization.state_dict(),
            "counts": [self.dual_steps, self._steps_waited],
        }

    @override
    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.multipliers.load_state_dict(state["multipliers"])
        self.multipliers.optimization.load_state_dict(state["optimization"])
        self.dual_steps, self._steps_waited = state["counts"]
        self._fresh_groups = None
