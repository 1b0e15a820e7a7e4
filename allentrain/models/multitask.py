"""Several heads on one backbone."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, override

import torch
from torch import Tensor, nn

from allentrain.common import Lazy, Supplies
from allentrain.common.checks import ConfigurationError, check_dimensions_match, suggest
from allentrain.common.config.lazy import built
from allentrain.data import TensorDict, Vocabulary
from allentrain.data.multitask.batches import TASK_KEY, split_by_task
from allentrain.data.multitask.readers import own_namespace
from allentrain.data.task import Task
from allentrain.metrics import WeightedMeans
from allentrain.models.argument_picker import ArgumentPicker
from allentrain.models.head import Head
from allentrain.models.model import Model, Outputs
from allentrain.modules import Seq2SeqEncoder
from allentrain.modules.backbones import Backbone
from allentrain.modules.task_discriminator import TaskDiscriminator
from allentrain.nn import InitializerApplicator
from allentrain.nn.host import on_host
from allentrain.nn.util import get_batch_size

BACKBONE = "backbone"
DISCRIMINATOR = "discriminator"


@Model.register("multitask")
class MultiTaskModel(Model):
    """Runs the backbone once, and then the heads of the batch's `task`; with no such field, every head.

    The loss is the mean over instances of the weighted sum of their heads' losses.

    Args:
        backbone: The part that all tasks share. It turns a batch's text into vectors.
        heads: The parts that turn the backbone's vectors into predictions, by name. Each one's outputs and metrics
            start with its name.
        loss_weights: What each head's loss is multiplied by, by the head's name. One that is not named has 1.
        arg_name_mapping: For a head or `backbone`, which argument a batch's field goes to, as in `{backbone: {tokens:
            'text'}}`.
        allowed_arguments: For a head or `backbone`, the only arguments that it is given. Otherwise it gets all that its
            `forward` names.
        task_heads: The heads that each task feeds, as in `{atis: ['intent', 'slots']}`. A head that is not listed is
            fed by the task of its own name.
        private_encoders: Encoders that each serve one head, by the head's name. One reads the backbone's embeddings,
            and its head reads its vectors after the shared ones.
        task_discriminator: Learns to tell the task from the shared vectors, while the backbone learns to hide it.
    """

    default_predictor = "multitask"

    def __init__(
        self,
        vocab: Vocabulary,
        backbone: Backbone,
        heads: Mapping[str, Annotated[Lazy[Head], Supplies("input_dim")] | Head],
        *,
        loss_weights: Mapping[str, float] | None = None,
        arg_name_mapping: Mapping[str, Mapping[str, str]] | None = None,
        allowed_arguments: Mapping[str, set[str]] | None = None,
        task_heads: Mapping[str, Sequence[str]] | None = None,
        private_encoders: Mapping[str, Seq2SeqEncoder] | None = None,
        task_discriminator: Annotated[Lazy[TaskDiscriminator], Supplies("input_dim", "num_tasks")] | None = None,
        initializer: InitializerApplicator | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        task_heads = task_heads or {}
        private_encoders = private_encoders or {}
        arg_name_mapping = arg_name_mapping or {}
        allowed_arguments = allowed_arguments or {}
        shared_heads = [name for names in task_heads.values() for name in names]
        _check_head_names(heads)
        _check_among(heads, loss_weights=loss_weights, private_encoders=private_encoders, task_heads=shared_heads)
        _check_among([*heads, BACKBONE], arg_name_mapping=arg_name_mapping, allowed_arguments=allowed_arguments)
        self.task_heads = {name: [name] for name in heads if name not in shared_heads}
        self.task_heads |= {task: list(names) for task, names in task_heads.items()}
        self._tasks = sorted(self.task_heads)
        self._loss_weights = dict.fromkeys(heads, 1.0) | dict(loss_weights or {})
        if min(self._loss_weights.values()) < 0:
            raise ConfigurationError("loss_weights cannot be negative.")
        self._backbone = backbone
        self._private_encoders = nn.ModuleDict(private_encoders)
        self._heads = nn.ModuleDict({name: self._build_head(name, head) for name, head in heads.items()})
        self._check_namespaces()
        self._discriminator = self._build_discriminator(task_discriminator) if task_discriminator else None
        self._pickers = {
            name: ArgumentPicker(name, module, arg_name_mapping.get(name, {}), allowed_arguments.get(name))
            for name, module in [(BACKBONE, backbone), *self._heads.items()]
        }
        self._losses = WeightedMeans()
        if initializer is not None:
            initializer(self)

    @property
    def heads(self) -> dict[str, Head]:
        return dict(self._heads.items())  # type: ignore[arg-type]

    @property
    def metric_prefixes(self) -> list[str]:
        return list(self._heads)

    def _build_head(self, name: str, lazy: Lazy[Head] | Head) -> Head:
        size = self._backbone.get_output_dim()
        source = "the backbone's output size"
        if size and name in self._private_encoders:
            private: Any = self._private_encoders[name]
            check_dimensions_match(
                private.get_input_dim(),
                self._backbone.get_embedded_dim() or size,
                f"private_encoders.{name}'s input size",
                "the size of the backbone's embeddings",
            )
            size += private.get_output_dim()
            source += " plus its private encoder's"
        tasks = [task for task, names in self.task_heads.items() if name in names]
        candidates = [own_namespace(name), f"{name}_tags", *map(own_namespace, tasks)]
        namespace = next((candidate for candidate in candidates if candidate in self.vocab.get_namespaces()), None)
        supplied = {"vocab": self.vocab, "input_dim": size, "label_namespace": namespace}
        head = built(lazy, **{key: value for key, value in supplied.items() if value is not None})
        needed = head.get_input_dim()
        if size and needed:
            check_dimensions_match(needed, size, f"heads.{name}'s input size", source)
        return head

    def _check_namespaces(self) -> None:
        """A head that took ids from one namespace for those of another would train, and learn nonsense."""
        for task, names in self.task_heads.items():
            own = own_namespace(task)
            used = [getattr(self._heads[name], "label_namespace", own) for name in names]
            if used and own not in used and own in self.vocab.get_namespaces():
                raise ConfigurationError(
                    f"The labels of the task {task!r} are in the namespace {own!r}, but its head reads {used[0]!r}.\n"
                    "Give the head, and the reader of every task that feeds it, the same label_namespace."
                )

    def _build_discriminator(self, lazy: Lazy[TaskDiscriminator]) -> TaskDiscriminator:
        if len(self._tasks) < 2:
            raise ConfigurationError("A task_discriminator needs at least two tasks.")
        size = self._backbone.get_output_dim()
        if not size:
            return lazy.construct(num_tasks=len(self._tasks))
        return lazy.construct(num_tasks=len(self._tasks), input_dim=size)

    def keep_only(self, name: str) -> None:
        """Keeps the head of that name, or else that task's heads, and the tasks that feed them."""
        _check_among({*self._heads, *self.task_heads}, **{"--multitask-head": [name]})
        if name in self._heads:
            self.task_heads = {task: [name] for task, names in self.task_heads.items() if name in names}
        else:
            self.task_heads = {name: self.task_heads[name]}
        for unwanted in self.heads.keys() - set().union(*self.task_heads.values()):
            del self._heads[unwanted]
        self._discriminator = None

    def heads_of(self, task: str | None) -> list[str]:
        if task is not None and task not in self.task_heads:
            raise ConfigurationError(
                f"No head is for the task {task!r}. Name one after it, or list its heads in task_heads.\n"
                + suggest(task, self.task_heads, "model's tasks")
            )
        return list(self._heads) if task is None else self.task_heads[task]

    def forward(self, **batch: Any) -> Outputs:
        tasks = set(batch.get(TASK_KEY, [None]))
        if len(tasks) == 1:
            return self._run_task(tasks.pop(), batch)
        parts = [(rows, self._run_task(part[TASK_KEY][0], part)) for rows, part in split_by_task(batch)]
        losses = [outputs["loss"] * len(rows) for rows, outputs in parts if "loss" in outputs]
        if not losses:
            return {"by_task": parts}
        return {"by_task": parts, "loss": sum(losses) / len(batch[TASK_KEY])}

    def _run_task(self, task: str | None, batch: TensorDict) -> Outputs:
        names = self.heads_of(task)
        size = get_batch_size(batch)
        shared = self._backbone(**self._pickers[BACKBONE].arguments(batch))
        by_head = {name: self._run_head(name, batch, shared) for name in names}
        if len(names) > 1:
            self._check_all_have_labels(by_head, batch)
            self._check_shared_labels(names, batch)
        outputs = {**shared, "by_module": {BACKBONE: shared, **by_head}}
        losses = []
        for name, own in by_head.items():
            outputs |= _prefixed(name, own)
            outputs.pop(f"{name}_loss_weight", None)
            if own.get("loss") is not None:
                is_sum = self._heads[name].loss_reduction == "sum"
                weight = own.get("loss_weight", size)
                weight = float(on_host(weight) if isinstance(weight, Tensor) else weight)
                total = own["loss"] if is_sum else own["loss"] * weight
                mean = total.detach() / (weight or 1)
                outputs[f"{name}_loss"] = mean
                self._losses({name: mean}, weight)
                losses.append(total * (self._loss_weights[name] / size))
        if self._discriminator is not None and task is not None:
            loss = self._discriminator(shared["encoded_text"], shared["encoded_text_mask"], self._tasks.index(task))
            self._losses({DISCRIMINATOR: loss.detach()}, size)
            # A backbone that fools the discriminator is no worse for it, so validation leaves this out.
            if self.training:
                losses.append(loss * self._discriminator.weight)
        if losses:
            outputs["loss"] = sum(losses[1:], losses[0])
        return outputs

    def _run_head(self, name: str, batch: TensorDict, shared: Outputs) -> Outputs:
        if name in self._private_encoders:
            inputs = shared.get("embedded_text", shared["encoded_text"])
            private = self._private_encoders[name](inputs, shared["encoded_text_mask"])
            shared = shared | {"encoded_text": torch.cat([shared["encoded_text"], private], dim=-1)}
        return self._heads[name](**self._pickers[name].arguments(batch | shared))

    def _check_all_have_labels(self, by_head: Mapping[str, Outputs], batch: TensorDict) -> None:
        """Of heads on one instance, none may silently go untrained."""
        idle = [name for name, outputs in by_head.items() if outputs.get("loss") is None]
        if self.training and 0 < len(idle) < len(by_head):
            raise ConfigurationError(
                f"The head {idle[0]!r} finds no labels among the fields {', '.join(batch)}. "
                "Give it its field in arg_name_mapping."
            )

    def _check_shared_labels(self, names: Sequence[str], batch: TensorDict) -> None:
        """Nor may one learn another's label ids."""
        first_head_of: dict[str, str] = {}
        for name in names:
            namespace = getattr(self._heads[name], "label_namespace", "")
            if not namespace:
                continue
            sources = self._pickers[name].sources(batch)
            gold_fields = [sources[key] for key in Task.of(self._heads[name]).gold_fields if key in sources]
            for field in gold_fields:
                other = first_head_of.setdefault(field, name)
                if self._heads[other].label_namespace != namespace:
                    raise ConfigurationError(
                        f"The heads {other!r} and {name!r} have different label namespaces, but both read {field!r}. "
                        "Give each its own field in arg_name_mapping."
                    )

    @override
    def split_outputs(self, outputs: Outputs, batch_size: int) -> list[Outputs]:
        if "by_task" not in outputs:
            return super().split_outputs(outputs, batch_size)
        by_row: dict[int, Outputs] = {}
        for rows, part in outputs["by_task"]:
            by_row.update(zip(rows, super().split_outputs(part, len(rows)), strict=True))
        return [by_row[row] for row in range(batch_size)]

    @override
    def make_output_human_readable(self, output_dict: Outputs) -> Outputs:
        by_module = {name: dict(outputs) for name, outputs in output_dict["by_module"].items()}
        readable = self._backbone.make_output_human_readable(by_module.pop(BACKBONE))
        for name, outputs in by_module.items():
            readable |= _prefixed(name, self.heads[name].make_output_human_readable(outputs))
        return readable

    @override
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        """Of the heads that have seen labels since the last reset."""
        metrics: dict[str, float] = {}
        for name, loss in sorted(self._losses.get_metric(reset).items()):
            if name == DISCRIMINATOR and self._discriminator is not None:
                scores = {"accuracy": self._discriminator.accuracy.get_metric(reset)}
            else:
                scores = self.heads[name].get_metrics(reset)
            metrics |= _prefixed(name, {**scores, "loss": loss})
        return metrics

    @override
    def get_regularization_penalty(self) -> Tensor | None:
        penalties = [super().get_regularization_penalty()]
        penalties += [head.get_regularization_penalty() for head in self.heads.values()]
        present = [penalty for penalty in penalties if penalty is not None]
        return sum(present[1:], present[0]) if present else None


def _prefixed(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{name}_{key}": value for key, value in values.items()}


def _check_head_names(heads: Collection[str]) -> None:
    if not heads:
        raise ConfigurationError("heads must have at least one head.")
    for name in heads:
        if not name or "." in name or name in (BACKBONE, DISCRIMINATOR) or hasattr(nn.ModuleDict(), name):
            raise ConfigurationError(f"A head cannot be called {name!r}: the name is reserved, empty or has a dot.")


def _check_among(valid: Collection[str], **settings: Collection[str] | None) -> None:
    for key, names in settings.items():
        for name in names or ():
            if name not in valid:
                raise ConfigurationError(f"{key} names {name!r}.\n{suggest(name, valid, 'heads')}")
