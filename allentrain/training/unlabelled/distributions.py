"""A model's predictions, in one form for classifiers, taggers and the heads of a multitask model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from allentrain.common.checks import ConfigurationError, suggest
from allentrain.data.multitask.readers import own_namespace
from allentrain.data.task import Task
from allentrain.models.model import Model, Outputs
from allentrain.modules import ConditionalRandomField
from allentrain.nn.util import mask_or_ones

ONLY_TASK = ""


@dataclass
class Distribution:
    """`log_probs` is (instances, positions, labels), and `mask` and `predicted` are (instances, positions).

    A label for a whole instance counts as one position.
    """

    log_probs: Tensor
    mask: Tensor
    predicted: Tensor

    def instance_means(self, values: Tensor) -> Tensor:
        """Each instance's mean of a value that every position has."""
        return values.where(self.mask, 0).sum(1) / self.mask.sum(1).clamp(min=1)


def read_distributions(model: Model, outputs: Outputs) -> dict[str, Distribution]:
    """By task. A task `NAME` has the output `NAME_logits`, and the only task of a model just `logits`.

    Logits for each token come with a `mask`. If the model, or `heads[NAME]`, has a `crf`, they are its inputs.
    """
    if "logits" in outputs:
        return {ONLY_TASK: _distribution(model, outputs, prefix="")}
    tasks = [key.removesuffix("_logits") for key in outputs if key.endswith("_logits")]
    if not tasks:
        raise ConfigurationError(
            f"To learn from unlabelled data, {type(model).__name__} must return 'logits' for a batch with no labels. "
            f"It returns: {', '.join(outputs) or 'nothing'}."
        )
    return {task: _distribution(_head(model, task), outputs, prefix=f"{task}_") for task in tasks}


def label_ids(model: Model, task: str, labels: Sequence[str]) -> list[int]:
    """Looked up in the `label_namespace` of the task's head, which by default is `TASK_labels`."""
    namespace = getattr(_head(model, task), "label_namespace", own_namespace(task))
    if namespace not in model.vocab.get_namespaces():
        hint = suggest(task, _heads(model), "heads")
        raise ConfigurationError(f"There is no head {task!r}, nor a namespace {namespace!r}.\n{hint}")
    ids = model.vocab.get_token_to_index_vocabulary(namespace)
    for label in labels:
        if label not in ids:
            raise ConfigurationError(f"The task {task!r} has no tag {label!r}.\n{suggest(label, ids, 'tags')}")
    return [ids[label] for label in labels]


def gold_fields(model: Model) -> set[str]:
    """The fields that hold an answer, by the task of the model and of each of its heads."""
    return {field for part in (model, *_heads(model).values()) for field in Task.of(part).gold_fields}


def _heads(model: Model) -> dict[str, torch.nn.Module]:
    heads = getattr(model, "heads", None)
    return dict(heads.items()) if isinstance(heads, Mapping | torch.nn.ModuleDict) else {}


def _head(model: Model, task: str) -> torch.nn.Module | None:
    return model if task == ONLY_TASK else _heads(model).get(task)


def _distribution(head: torch.nn.Module | None, outputs: Outputs, prefix: str) -> Distribution:
    logits = outputs[f"{prefix}logits"]
    mask: Tensor | None
    if logits.dim() == 2:
        logits = logits.unsqueeze(1)
        mask = mask_or_ones(None, logits)
        tags = None
    else:
        mask = outputs.get(f"{prefix}mask", outputs.get("mask"))
        tags = outputs.get(f"{prefix}tags")
    if logits.dim() != 3 or mask is None or mask.shape != logits.shape[:2]:
        raise ConfigurationError(
            f"The output {prefix}logits is {list(logits.shape)}. It must be (instances, labels), or "
            "(instances, tokens, labels) together with an output 'mask' of (instances, tokens)."
        )
    mask = mask.bool()
    crf = getattr(head, "crf", None)
    if isinstance(crf, ConditionalRandomField):
        log_probs = crf.log_marginals(logits, mask)
    else:
        log_probs = logits.log_softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))
    if isinstance(tags, Tensor) and tags.shape == mask.shape:  # The model has decoded them itself.
        return Distribution(log_probs, mask, tags)
    return Distribution(log_probs, mask, log_probs.argmax(-1))
