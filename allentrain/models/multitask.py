"""Several heads on one backbone."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any

import torch
from overrides import override
from torch import Tensor, nn

from allentrain.common import Lazy, Supplies
from allentrain.common.checks import ConfigurationError, check_dimensions_match, suggest
from allentrain.common.lazy import built
from allentrain.data import TensorDict, Vocabulary
from allentrain.data.multitask.batches import TASK_KEY, split_by_task
from allentrain.data.multitask.readers import own_namespace
from allentrain.metrics import WeightedMeans
from allentrain.models.heads import Head
from allentrain.models.model import Model, Outputs
from allentrain.modules import Seq2SeqEncoder
from allentrain.modules.backbones import Backbone
from allentrain.modules.task_discriminator import TaskDiscriminator
from allentrain.nn import InitializerApplicator
from allentrain.nn.util import get_batch_size

BACKBONE, DISCRIMINATOR = "backbone", "discriminator"
_LABEL_ARGUMENTS = ("label", "tags")


@Model.register("multitask")
class MultiTaskModel(Model):
    """Runs the backbone once, and then the heads of the batch's `task`; with no such field, every head.

    A task feeds the head of its own name, or those that `task_heads` lists. Each head's outputs and metrics start
    with its name. The loss is the mean over instances of the weighted sum of their heads' losses.

    A head with one of `private_encoders` reads that encoder's vectors after the shared ones.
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
        task_heads, private_encoders = task_heads or {}, private_encoders or {}
        shared_heads = [name for names in task_heads.values() for name in names]
        _check_head_names(heads)
        _check_among(heads, loss_weights=loss_weights, private_encoders=private_encoders, task_heads=shared_heads)
        _check_among([*heads, BACKBONE], arg_name_mapping=arg_name_mapping, allowed_arguments=allowed_arguments)
        self.task_heads = {name: [name] for name in heads if name not in shared_heads} | {
            task: list(names) for task, names in task_heads.items()
        }
        self._tasks = sorted(self.task_heads)
        self._loss_weights = dict.fromkeys(heads, 1.0) | dict(loss_weights or {})
        self._backbone = backbone
        self._private_encoders = nn.ModuleDict(private_encoders)
        self._heads = nn.ModuleDict({name: self._build_head(name, head) for name, head in heads.items()})
        self._discriminator = task_discriminator and self._build_discriminator(task_discriminator)
        self._signatures = {
            name: _Signature(name, module, (arg_name_mapping or {}).get(name, {}), (allowed_arguments or {}).get(name))
            for name, module in {BACKBONE: backbone, **self.heads}.items()
        }
        self._losses = WeightedMeans()
        if initializer is not None:
            initializer(self)

    @property
    def heads(self) -> dict[str, Head]:
        return dict(self._heads.items())  # type: ignore[arg-type]

    def _build_head(self, name: str, lazy: Lazy[Head] | Head) -> Head:
        size, source = self._backbone.get_output_dim(), "the backbone's output size"
        if size and name in self._private_encoders:
            private: Any = self._private_encoders[name]
            check_dimensions_match(
                private.get_input_dim(),
                self._backbone.get_embedded_dim() or size,
                f"private_encoders.{name}'s input size",
                "the size of the backbone's embeddings",
            )
            size, source = size + private.get_output_dim(), "the backbone's output size plus its private encoder's"
        owners = [name, *(task for task, names in self.task_heads.items() if name in names)]
        namespace = next(filter(self.vocab.get_namespaces().__contains__, map(own_namespace, owners)), None)
        supplied = {"vocab": self.vocab, "input_dim": size, "label_namespace": namespace}
        head = built(lazy, **{key: value for key, value in supplied.items() if value is not None})
        if size and (needed := head.get_input_dim()):
            check_dimensions_match(needed, size, f"heads.{name}'s input size", source)
        return head

    def _build_discriminator(self, lazy: Lazy[TaskDiscriminator]) -> TaskDiscriminator:
        if len(self._tasks) < 2:
            raise ConfigurationError("A task_discriminator needs at least two tasks.")
        size = self._backbone.get_output_dim()
        return lazy.construct(num_tasks=len(self._tasks), **({"input_dim": size} if size else {}))

    def keep_only(self, head: str) -> None:
        """Drops the other heads, and the tasks that do not feed this one."""
        _check_among(self._heads, **{"--multitask-head": [head]})
        for name in self.heads.keys() - {head}:
            del self._heads[name]
        self.task_heads = {task: [head] for task, names in self.task_heads.items() if head in names}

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
        return {"by_task": parts} | ({"loss": sum(losses) / len(batch[TASK_KEY])} if losses else {})

    def _run_task(self, task: str | None, batch: TensorDict) -> Outputs:
        names, size = self.heads_of(task), get_batch_size(batch)
        shared = self._backbone(**self._signatures[BACKBONE].arguments(batch))
        by_head = {name: self._run_head(name, batch, shared) for name in names}
        if len(names) > 1:
            self._check_labels(by_head, batch)
        outputs = {**shared, "by_module": {BACKBONE: shared, **by_head}}
        losses = []
        for name, own in by_head.items():
            outputs |= _prefixed(name, own)
            outputs.pop(f"{name}_loss_weight", None)
            if own.get("loss") is not None:
                is_sum = self._heads[name].loss_reduction == "sum"
                weight = float(own.get("loss_weight", size))
                total = own["loss"] if is_sum else own["loss"] * weight
                outputs[f"{name}_loss"] = mean = total.detach() / (weight or 1)
                self._losses({name: mean}, weight)
                losses.append(total * (self._loss_weights[name] / size))
        if self._discriminator is not None and task is not None:
            loss = self._discriminator(shared["encoded_text"], shared["encoded_text_mask"], self._tasks.index(task))
            self._losses({DISCRIMINATOR: loss.detach()}, size)
            # A backbone that fools the discriminator is no worse for it, so validation leaves this out.
            if self.training:
                losses.append(loss * self._discriminator.weight)
        return outputs | ({"loss": sum(losses[1:], losses[0])} if losses else {})

    def _run_head(self, name: str, batch: TensorDict, shared: Outputs) -> Outputs:
        if name in self._private_encoders:
            inputs: Tensor = shared.get("embedded_text", shared["encoded_text"])
            private = self._private_encoders[name](inputs, shared["encoded_text_mask"])
            shared = shared | {"encoded_text": torch.cat([shared["encoded_text"], private], dim=-1)}
        return self._heads[name](**self._signatures[name].arguments(batch | shared))

    def _check_labels(self, by_head: Mapping[str, Outputs], batch: TensorDict) -> None:
        """Of heads on one instance, none may silently go untrained, or learn another's label ids."""
        idle = [name for name, outputs in by_head.items() if outputs.get("loss") is None]
        if self.training and 0 < len(idle) < len(by_head):
            raise ConfigurationError(
                f"The head {idle[0]!r} finds no labels among the fields {', '.join(batch)}. "
                "Give it its field in arg_name_mapping."
            )
        readers: dict[str, tuple[str, str]] = {}
        for name in by_head:
            sources, namespace = (
                self._signatures[name].sources(batch),
                getattr(self._heads[name], "label_namespace", ""),
            )
            for field in (sources[key] for key in _LABEL_ARGUMENTS if key in sources and namespace):
                other, other_namespace = readers.setdefault(field, (name, namespace))
                if other_namespace != namespace:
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
        penalties = [
            super().get_regularization_penalty(),
            *(h.get_regularization_penalty() for h in self.heads.values()),
        ]
        present = [penalty for penalty in penalties if penalty is not None]
        return sum(present[1:], present[0]) if present else None


class _Signature:
    """Picks a module's arguments. For `x` it takes the field that is mapped to it, else `NAME_x`, else `x`."""

    def __init__(self, name: str, module: nn.Module, mapping: Mapping[str, str], allowed: set[str] | None) -> None:
        self._name = name
        self._mapping = mapping
        parameters = inspect.signature(module.forward).parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        self._required = [each.name for each in named if each.default is each.empty]
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self._allowed = allowed if allowed is not None or takes_any else {each.name for each in named}
        for argument in mapping.values():
            if self._allowed is not None and argument not in self._allowed:
                hint = suggest(argument, self._allowed, "arguments")
                raise ConfigurationError(f"arg_name_mapping.{name} maps a field to {argument!r}.\n{hint}")

    def sources(self, fields: Collection[str]) -> dict[str, str]:
        """The field for each argument."""
        free, prefix = [field for field in fields if field not in self._mapping], f"{self._name}_"
        sources = {field: field for field in free}
        sources |= {field.removeprefix(prefix): field for field in free if field.startswith(prefix)}
        sources |= {argument: field for field, argument in self._mapping.items() if field in fields}
        return {key: field for key, field in sources.items() if self._allowed is None or key in self._allowed}

    def arguments(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        sources = self.sources(fields)
        if missing := [key for key in self._required if key not in sources]:
            raise ConfigurationError(
                f"{self._name} needs {missing[0]!r}, but there are only {', '.join(fields)}. "
                f'Map one to it, as in arg_name_mapping: {{"{self._name}": {{"FIELD": "{missing[0]}"}}}}.'
            )
        return {key: fields[field] for key, field in sources.items()}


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
