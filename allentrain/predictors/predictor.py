"""The base class of predictors, which is also the predictor for any model that names no other."""

import json
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cached_property, partial
from typing import Any, Literal, NoReturn

import orjson

from allentrain.common import JsonDict, Params, Registrable
from allentrain.common.checks import ConfigurationError, DataError, check_positive
from allentrain.common.config import defaults
from allentrain.common.config.params import Overrides
from allentrain.common.file_utils import PathOrUrl
from allentrain.common.plugins import import_plugins as import_all_plugins
from allentrain.common.util import sanitize
from allentrain.data import DatasetReader, Instance, Token, Tokenizer
from allentrain.data.dataset_readers.arguments import ReaderArguments
from allentrain.data.formats.json_lines import parse_json_object
from allentrain.data.formats.records import ID_KEY, id_of
from allentrain.data.task import Task
from allentrain.data.token_indexers import SingleIdTokenIndexer
from allentrain.models import Archive, Model, load_archive
from allentrain.models.model import is_built_in, lock_of
from allentrain.models.shown import showing

ReaderChoice = Literal["train", "validation"]

MAX_BATCH_TOKENS = 16_384
GPU_BATCH_SIZE = 512
"""A GPU takes about as long to be given a batch of short texts as to run it, whatever its size."""


class BadValue(DataError, ValueError):
    """A reader or a predictor refused a value while it made the instance of one input."""


class Predictor(Registrable):
    """Makes an instance from a JSON object with the reader's `text_to_instance`, and runs the model on it.

    The object's keys are that method's arguments. The first is taken from the key that the model was trained on or,
    without that, from `text` or `sentence`. Threads may share a predictor.

    Args:
        frozen: Puts the model in evaluation mode, which turns dropout off.
        tokenizer: Splits a text into words, if the reader takes a list of tokens or strings and the input is a text.
            By default, a tagger's or a parser's is split as its training data was.
        top_k: A prediction shows only this many of the best labels, sequences or candidates.
        raw_outputs: A prediction also shows the model's logits, masks and ids. A subclass of your own always gets them.
    """

    default_implementation = "default"
    batch_size = 64
    for_task: str | None = None
    """The name of a `Task`, if it is not to go by that of the model or the reader."""
    _training_reader: DatasetReader | None = None
    """Known only for an archive. An input's text is looked for under its key first."""

    def __init__(
        self,
        model: Model,
        dataset_reader: DatasetReader,
        frozen: bool = True,
        tokenizer: Tokenizer | None = None,
        top_k: int | None = None,
        raw_outputs: bool = False,
    ) -> None:
        self._model = model.eval() if frozen else model
        self._dataset_reader = dataset_reader
        self.show(top_k, raw_outputs)
        self._given_tokenizer = tokenizer
        self._defaults = defaults.current()
        device = model._get_prediction_device()
        self.cuda_device = device.index if device.type == "cuda" else -1
        if device.type == "cuda" and is_built_in(self):
            self.batch_size = GPU_BATCH_SIZE

    def show(self, top_k: int | None = None, raw_outputs: bool = False) -> None:
        """Changes how much each prediction shows, as the constructor's arguments of these names do."""
        self._shown = self._model.shown_when_asked(top_k, raw_outputs or not is_built_in(self))

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        if self._given_tokenizer:
            return self._given_tokenizer
        if self._input_is_words and self._defaults["tokenizer"] == Tokenizer.default_implementation:
            from allentrain.data.tokenizers.known_words import KnownWordsTokenizer

            return KnownWordsTokenizer(self._known_words())
        with defaults.in_force(self._defaults):
            return Tokenizer.default()

    def _known_words(self) -> Iterator[str]:
        """Those of the training data that are in the vocabulary. A model that reads only word pieces has none."""
        for indexer in (getattr(self._dataset_reader, "_token_indexers", None) or {}).values():
            if isinstance(indexer, SingleIdTokenIndexer) and indexer.is_word_by_word:
                yield from self._model.vocab.get_token_to_index_vocabulary(str(indexer.namespace))

    @classmethod
    def from_path(
        cls,
        archive_path: PathOrUrl,
        predictor_name: str | None = None,
        cuda_device: int = -1,
        dataset_reader_to_load: ReaderChoice = "validation",
        frozen: bool = True,
        import_plugins: bool = True,
        overrides: Overrides = "",
        **kwargs: Any,
    ) -> "Predictor":
        if import_plugins:
            import_all_plugins()
        archive = load_archive(archive_path, cuda_device, overrides)
        return cls.from_archive(archive, predictor_name, dataset_reader_to_load, frozen, kwargs)

    @classmethod
    def from_archive(
        cls,
        archive: Archive,
        predictor_name: str | None = None,
        dataset_reader_to_load: ReaderChoice = "validation",
        frozen: bool = True,
        extra_args: JsonDict | None = None,
    ) -> "Predictor":
        """Builds the named predictor; by default, the model's own. `extra_args` is its config."""
        name = predictor_name or (archive.model.default_predictor if cls is Predictor else None)
        reader = archive.validation_dataset_reader if dataset_reader_to_load == "validation" else archive.dataset_reader
        params = Params({"type": name, **(extra_args or {})}, "predictor.")
        with defaults.in_force(archive.meta["defaults"]):
            predictor = cls.from_params(params, model=archive.model, dataset_reader=reader, frozen=frozen)
        # Not an argument, as the constructors of users' predictors take only the model and one reader.
        predictor._training_reader = archive.dataset_reader
        return predictor

    def load_line(self, line: str) -> JsonDict:
        return parse_json_object(line)

    def dump_line(self, outputs: JsonDict) -> str:
        try:
            return _as_json(outputs).decode() + "\n"
        except TypeError:  # orjson writes no number of over 64 bits, which an id may be.
            return json.dumps(sanitize(outputs)) + "\n"

    def predict(self, sentence: str) -> JsonDict:
        return self.predict_json({"sentence": sentence})

    def predict_json(self, inputs: JsonDict) -> JsonDict:
        return with_id(self.predict_instance(self._instance_of(inputs)), id_of(inputs))

    def predict_batch_json(self, inputs: list[JsonDict]) -> list[JsonDict]:
        return with_ids(self.predict_batch_instance(self._batch_json_to_instances(inputs)), inputs)

    def _batch_json_to_instances(self, json_dicts: list[JsonDict]) -> list[Instance]:
        return list(map(self._instance_of, json_dicts))

    def _instance_of(self, inputs: JsonDict) -> Instance:
        try:
            with lock_of(self._model):
                return self._json_to_instance(inputs)
        except DataError:
            raise
        except ValueError as error:
            raise BadValue(str(error)) from error

    def _json_of_text(self, text: str) -> JsonDict:
        """What a line of plain text stands for."""
        return {"text": text}

    def predict_instance(self, instance: Instance) -> JsonDict:
        return self._predict([instance])[0]

    def predict_batch_instance(self, instances: list[Instance]) -> list[JsonDict]:
        """Takes any number of instances, runs them in batches of similar length, and keeps their order."""
        results: dict[int, JsonDict] = {}
        batches = list(self._batches_by_length(instances))
        with self._prepacking() if len(batches) > 1 and is_built_in(self) else nullcontext():
            for rows in batches:
                results.update(zip(rows, self._predict([instances[row] for row in rows]), strict=True))
        return [results[row] for row in range(len(instances))]

    def _prepacking(self) -> AbstractContextManager[None]:
        from allentrain.nn.products import prepacking  # One batch does not need it.

        return prepacking(self._model)

    @contextmanager
    def capture_model_internals(self, module_regex: str = ".*") -> Iterator[dict[int, JsonDict]]:
        """Fills a dict with the `name` and the latest `output` of each module whose name matches."""
        results: dict[int, JsonDict] = {}

        def record(number: int, module: Any, inputs: Any, output: Any) -> None:
            results[number] = {"name": str(module), "output": sanitize(output)}

        with ExitStack() as hooks:
            for number, (name, module) in enumerate(self._model.named_modules()):
                if name and re.fullmatch(module_regex, name):
                    hooks.enter_context(module.register_forward_hook(partial(record, number)))
            yield results

    def json_to_labeled_instances(self, inputs: JsonDict) -> list[Instance]:
        instance = self._json_to_instance(inputs)
        self._dataset_reader.apply_token_indexers(instance)
        return self.predictions_to_labeled_instances(instance, self._model.forward_on_instance(instance))

    def predictions_to_labeled_instances(self, instance: Instance, outputs: JsonDict) -> list[Instance]:
        """A subclass may label copies of the instance by the model's own outputs."""
        raise NotImplementedError

    def get_gradients(self, instances: list[Instance]) -> NoReturn:
        self.get_interpretable_layer()

    def get_interpretable_layer(self) -> NoReturn:
        from allentrain.common.config.omitted_features import why_left_out

        raise ConfigurationError(str(why_left_out("interpret")))

    get_interpretable_text_field_embedder = get_interpretable_layer

    def _predict(self, instances: list[Instance]) -> list[JsonDict]:
        with lock_of(self._model), showing(self._shown):
            for instance in instances:
                self._dataset_reader.apply_token_indexers(instance)
            outputs = list(map(_plain, self._model.forward_on_instances(instances)))
            return [self._finish(instance, own) for instance, own in zip(instances, outputs, strict=True)]

    def _finish(self, instance: Instance, prediction: JsonDict) -> JsonDict:
        """Adds what only the input can tell."""
        return prediction

    def _batches_by_length(self, instances: list[Instance]) -> Iterator[list[int]]:
        check_positive(batch_size=self.batch_size)
        lengths = list(map(_rough_length, instances))
        rows: list[int] = []
        for row in sorted(range(len(instances)), key=lengths.__getitem__):
            if rows and (len(rows) == self.batch_size or lengths[row] * (len(rows) + 1) > MAX_BATCH_TOKENS):
                yield rows
                rows = []
            rows.append(row)
        if rows:
            yield rows

    def _json_to_instance(self, json_dict: JsonDict) -> Instance:
        return self._arguments.instance(json_dict, self._tokenize)

    def _tokenize(self, text: str) -> list[Token]:
        return self._tokenizer.tokenize(text)

    @cached_property
    def _arguments(self) -> ReaderArguments:
        return ReaderArguments(self._dataset_reader, self._input_is_words, self._training_reader)

    @property
    def _input_is_words(self) -> bool:
        return self._task.input_is_words or Task.of(self._dataset_reader).input_is_words

    @cached_property
    def _task(self) -> Task:
        return Task.of(self, self._model, self._dataset_reader)


Predictor.register("default")(Predictor)


def with_id(prediction: JsonDict, record_id: Any) -> JsonDict:
    """The input's `id` comes first, unless the model has an output of that name."""
    if record_id is None or not isinstance(prediction, dict) or prediction.get(ID_KEY) is not None:
        return prediction
    return {ID_KEY: None} | prediction | {ID_KEY: record_id}


def with_ids(predictions: list[JsonDict], inputs: list[JsonDict]) -> list[JsonDict]:
    if len(predictions) != len(inputs):  # A subclass may make several instances of an input.
        return predictions
    return [with_id(prediction, id_of(given)) for prediction, given in zip(predictions, inputs, strict=True)]


def _rough_length(instance: Instance) -> int:
    return sum(field.rough_length() for field in instance.fields.values())


def _plain(outputs: JsonDict) -> JsonDict:
    """What `sanitize` does, far sooner."""
    record_id = outputs.get(ID_KEY)
    plain = orjson.loads(_as_json(outputs if record_id is None else outputs | {ID_KEY: None}))
    return plain if record_id is None else plain | {ID_KEY: sanitize(record_id)}


def _as_json(value: Any) -> bytes:
    def plain(item: Any) -> Any:
        return item.tolist() if hasattr(item, "tolist") else sanitize(item)

    options = orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_SERIALIZE_NUMPY
    return orjson.dumps(value, plain, options)
