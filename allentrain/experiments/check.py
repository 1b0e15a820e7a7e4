"""Tries a config on its real data, and looks for what would spoil a run."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any, override

from allentrain.common import JsonDict, Params
from allentrain.common.files.downloads import one_version_of_each_url
from allentrain.data import DataLoader, Vocabulary
from allentrain.data.vocabulary import count_vocab_items
from allentrain.experiments.experiment import Experiment
from allentrain.experiments.rehearsal import SeenEnough, rehearsal, train_watched
from allentrain.experiments.split_names import UNLABELLED
from allentrain.experiments.waits import describe_first_wait, noting_passes
from allentrain.training import BatchGroup, GradientDescentTrainer, TrainerCallback, Update
from allentrain.training.callbacks.callback import Trainer

STEPS_FOR_EACH_TASK = 5


@one_version_of_each_url()
def check_config(params: Params) -> JsonDict:
    """The sizes, labels and unknown words of each split, the parameters, the first loss, `warnings` and `notes`."""
    with rehearsal(params) as (experiment, trainer):
        model = trainer.model
        splits = {name: _describe_split(loader, model.vocab) for name, loader in experiment.loaders.items()}
        parameters = {
            "all": sum(parameter.numel() for parameter in model.parameters()),
            "trainable": sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad),
        }
        watcher = _GradientWatcher()
        notes = []
        if isinstance(trainer, GradientDescentTrainer):
            with noting_passes(trainer) as passes:
                train_watched(trainer, watcher)
            if wait := describe_first_wait(trainer, passes):
                notes.append(wait)
        warnings = [*_overlaps(experiment), *watcher.warnings()]
    findings = {"first_loss": watcher.first_loss, "warnings": warnings, "notes": notes}
    return {"splits": splits, "parameters": parameters, **findings}


def _describe_split(loader: DataLoader, vocab: Vocabulary) -> JsonDict:
    labels, unknown = {}, {}
    for namespace, counts in count_vocab_items([loader]).items():
        known = vocab.get_token_to_index_vocabulary(namespace)
        if not vocab.is_padded(namespace):
            labels[namespace] = dict(sorted(counts.items(), key=lambda item: -item[1]))
        elif total := sum(counts.values()):
            unknown[namespace] = sum(count for token, count in counts.items() if token not in known) / total
    return {"instances": loader.num_instances(), "labels": labels, "unknown_rate": unknown}


def _overlaps(experiment: Experiment) -> Iterator[str]:
    loaders = {name: loader for name, loader in experiment.loaders.items() if name != UNLABELLED}
    origins = {name: map(experiment.task.origin_of, loader.iter_instances()) for name, loader in loaders.items()}
    inputs = {name: list(map(hash, texts)) for name, texts in origins.items()}
    for (first, earlier), (second, later) in combinations(inputs.items(), 2):
        if shared := sum(map(set(earlier).__contains__, later)):
            yield f"{shared} of the {len(later)} {second} inputs are also in the {first} data."


class _GradientWatcher(TrainerCallback):
    """One step is enough, unless the steps take turns among tasks."""

    def __init__(self) -> None:
        super().__init__()
        self.first_loss: float | None = None
        self._idle: dict[str, Any] = {}

    @override
    def on_start(self, trainer: Trainer, is_primary: bool = True, **kwargs: Any) -> None:
        self._idle = {name: weight for name, weight in trainer.model.named_parameters() if weight.requires_grad}

    @override
    def on_backward_end(self, trainer: Trainer, update: Update) -> None:
        self.first_loss = update.loss if self.first_loss is None else self.first_loss
        self._idle = {name: weight for name, weight in self._idle.items() if weight.grad is None}

    @override
    def on_batch_end(self, trainer: Trainer, group: BatchGroup, updates: list[Update]) -> None:
        tasks = trainer.data_loader.num_tasks
        if not self._idle or tasks == 1 or trainer.progress.step >= STEPS_FOR_EACH_TASK * tasks:
            raise SeenEnough

    def warnings(self) -> Iterator[str]:
        if self.first_loss is not None and not math.isfinite(self.first_loss):
            yield f"The first loss is {self.first_loss}."
        if self._idle and self.first_loss is not None:
            yield f"These parameters get no gradient: {', '.join(self._idle)}."
