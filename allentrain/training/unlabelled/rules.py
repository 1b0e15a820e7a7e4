"""Rules that tie one task's tags to another's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from allentrain.common import FromParams
from allentrain.common.checks import ConfigurationError
from allentrain.models import Model
from allentrain.nn.host import to_device
from allentrain.training.unlabelled.distributions import Distribution, label_ids


@dataclass
class Rule(FromParams):
    """Where `task` has `tag`, the task `implies` must have one of the tags in `allowed`.

    Args:
        task: The name of the head whose prediction sets the rule off.
        tag: The tag or label of `task` that sets it off.
        implies: The name of the head that the rule then binds.
        allowed: The tags or labels that `implies` may have at that place.
    """

    task: str
    tag: str
    implies: str
    allowed: list[str]

    def __post_init__(self) -> None:
        if not self.allowed:
            raise ConfigurationError("allowed must list at least one tag.")
        if self.task == self.implies:
            raise ConfigurationError(f"A rule ties two tasks, but task and implies are both {self.task!r}.")

    @property
    def name(self) -> str:
        return f"{self.task}_{self.tag}_{self.implies}"


class IndexedRule:
    """A rule with its tags as ids. If just one of its tasks is a classifier, that one's label stands at every token."""

    def __init__(self, rule: Rule, model: Model) -> None:
        self.name = rule.name
        self._tasks = (rule.task, rule.implies)
        (self._tag,) = label_ids(model, rule.task, [rule.tag])
        self._allowed = torch.tensor(label_ids(model, rule.implies, sorted(set(rule.allowed))))

    def violation(self, tasks: Mapping[str, Distribution]) -> Tensor:
        """Each instance's sum, over its positions, of max(0, P(tag) - the sum of P(allowed))."""
        given, implied = self._pick(tasks)
        allowed = to_device(self._allowed, implied.log_probs.device)
        excess = given.log_probs[..., self._tag].exp() - implied.log_probs[..., allowed].exp().sum(-1)
        return excess.relu().where(given.mask & implied.mask, 0).sum(1)

    def times_broken(self, tasks: Mapping[str, Distribution]) -> Tensor:
        """At how many positions of each instance the predicted tags break the rule."""
        given, implied = self._pick(tasks)
        is_allowed = (implied.predicted.unsqueeze(-1) == to_device(self._allowed, implied.predicted.device)).any(-1)
        return ((given.predicted == self._tag) & ~is_allowed & given.mask & implied.mask).sum(1)

    def _pick(self, tasks: Mapping[str, Distribution]) -> Sequence[Distribution]:
        for task in self._tasks:
            if task not in tasks:
                raise ConfigurationError(f"The rule {self.name} needs the output {task}_logits, which the model lacks.")
        return [tasks[task] for task in self._tasks]
