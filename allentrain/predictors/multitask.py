"""The predictor of multitask models."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, override

from allentrain.common import JsonDict
from allentrain.common.checks import ConfigurationError, DataError, suggest
from allentrain.data import DatasetReader, Instance
from allentrain.data.fields import MetadataField
from allentrain.data.multitask import MultiTaskDatasetReader, MultiTaskDatasetReaderShim
from allentrain.data.multitask.batches import TASK_KEY
from allentrain.data.multitask.readers import task_of
from allentrain.models.multitask import MultiTaskModel
from allentrain.predictors.predictor import Predictor, with_ids


@Predictor.register("multitask")
class MultiTaskPredictor(Predictor):
    """Runs every head on an input or, if it has the key `task`, that task's heads.

    Each task's reader makes its own instance, and each head's own predictor finishes its part of the result.
    """

    def __init__(self, model: MultiTaskModel, dataset_reader: DatasetReader, **kwargs: Any) -> None:
        if not isinstance(model, MultiTaskModel):
            raise ConfigurationError("The multitask predictor needs a multitask model.")
        super().__init__(model, dataset_reader, **kwargs)
        self._multitask = model

    @cached_property
    def _by_task(self) -> dict[str | None, dict[str, Predictor]]:
        """The predictors of each task's heads. A reader with no tasks feeds them all, under `None`."""
        return {
            task: {name: self._for_head(name, task, reader) for name in self._multitask.heads_of(task)}
            for task, reader in _readers_by_task(self._dataset_reader).items()
        }

    def _for_head(self, name: str, task: str | None, reader: DatasetReader) -> Predictor:
        head = self._multitask.heads[name]
        extras: JsonDict = {
            "model": head,
            "dataset_reader": reader,
            "frozen": False,
            "tokenizer": self._given_tokenizer,
        }
        predictor = Predictor.from_params({"type": head.default_predictor}, **extras)
        if self._training_reader is not None:
            predictor._training_reader = _readers_by_task(self._training_reader).get(task)
        return predictor

    @override
    def predict_json(self, inputs: JsonDict) -> JsonDict:
        return self.predict_batch_json([inputs])[0]

    @override
    def predict_batch_json(self, inputs: list[JsonDict]) -> list[JsonDict]:
        rows, instances = [], []
        for row, json_dict in enumerate(inputs):
            for instance in self._instances(json_dict):
                rows.append(row)
                instances.append(instance)
        results: list[JsonDict] = [{} for _ in inputs]
        for row, prediction in zip(rows, self.predict_batch_instance(instances), strict=True):
            results[row] |= prediction
        return with_ids(results, inputs)

    def _instances(self, json_dict: JsonDict) -> Iterator[Instance]:
        chosen = json_dict.get(TASK_KEY)
        tasks = list(self._by_task) if chosen is None else [chosen]
        for task in tasks:
            if predictors := self._predictors(task):
                # A tagger's predictor keeps the tokens' offsets, which its entities need.
                maker = max(predictors.values(), key=lambda predictor: predictor._task.input_is_words)
                instance = maker._instance_of(json_dict)
                if task is not None:
                    instance.add_field(TASK_KEY, MetadataField(task))
                yield instance

    def _predictors(self, task: Any) -> dict[str, Predictor]:
        if task is None:
            return {name: predictor for heads in self._by_task.values() for name, predictor in heads.items()}
        tasks = self._multitask.task_heads if None in self._by_task else self._by_task
        if not isinstance(task, str) or task not in tasks:
            raise DataError(f"there is no task {task!r}. {suggest(str(task), map(str, tasks), 'tasks')}")
        return self._by_task.get(task) or {name: self._by_task[None][name] for name in self._multitask.heads_of(task)}

    @override
    def predict_batch_instance(self, instances: list[Instance]) -> list[JsonDict]:
        rows_by_task: dict[str | None, list[int]] = {}
        for row, instance in enumerate(instances):
            rows_by_task.setdefault(task_of(instance), []).append(row)
        results: dict[int, JsonDict] = {}
        for rows in rows_by_task.values():
            results.update(zip(rows, super().predict_batch_instance([instances[row] for row in rows]), strict=True))
        return [results[row] for row in range(len(instances))]

    @override
    def _finish(self, instance: Instance, prediction: JsonDict) -> JsonDict:
        finished: JsonDict = {}
        for name, predictor in self._predictors(task_of(instance)).items():
            prefix = f"{name}_"
            own = {key.removeprefix(prefix): value for key, value in prediction.items() if key.startswith(prefix)}
            finished |= {prefix + key: value for key, value in predictor._finish(instance, own).items()}
        return finished | {key: value for key, value in prediction.items() if key not in finished}


def _readers_by_task(reader: DatasetReader) -> dict[str | None, DatasetReader]:
    shims = reader.readers.values() if isinstance(reader, MultiTaskDatasetReader) else [reader]
    readers: dict[str | None, DatasetReader] = {
        shim.head: shim.inner for shim in shims if isinstance(shim, MultiTaskDatasetReaderShim)
    }
    return readers or {None: reader}
