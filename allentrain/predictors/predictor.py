"""The base class of predictors, which is also the predictor for any model that names no other."""

import inspect
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any, Literal, NoReturn

import orjson

from allentrain.common import JsonDict, Params, Registrable, defaults
from allentrain.common.checks import ConfigurationError, DataError, check_positive
from allentrain.common.file_utils import PathOrUrl
from allentrain.common.params import Overrides
from allentrain.common.plugins import import_plugins as import_all_plugins
from allentrain.common.scope import why_left_out
from allentrain.common.util import sanitize
from allentrain.data import DatasetReader, Instance, Token, Tokenizer
from allentrain.data.dataset_readers.json_lines import parse_json_object, text_value
from allentrain.data.fields import SequenceField, TensorField, TextField
from allentrain.models import Archive, Model, load_archive

ReaderChoice = Literal["train", "validation"]

MAX_BATCH_TOKENS = 16_384
_LABEL_ARGUMENTS = ("label", "labels", "tags", "target", "dependencies")


class Predictor(Registrable):
    """Makes an instance from a JSON object with the reader's `text_to_instance`, and runs the model on it.

    The object's keys are that method's arguments. The first may also be called `text` or `sentence`, and is split
    by `tokenizer` if the method takes tokens.
    """

    default_implementation = "default"
    batch_size = 64

    def __init__(
        self, model: Model, dataset_reader: DatasetReader, frozen: bool = True, tokenizer: Tokenizer | None = None
    ) -> None:
        self._model = model.eval() if frozen else model
        self._dataset_reader = dataset_reader
        self._given_tokenizer, self._defaults = tokenizer, defaults.current()
        self.cuda_device = model._get_prediction_device().index if model._get_prediction_device().type == "cuda" else -1

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        with defaults.in_force(self._defaults):
            return self._given_tokenizer or Tokenizer.default()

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
            return cls.from_params(params, model=archive.model, dataset_reader=reader, frozen=frozen)

    def load_line(self, line: str) -> JsonDict:
        return parse_json_object(line)

    def dump_line(self, outputs: JsonDict) -> str:
        return _as_json(outputs).decode() + "\n"

    def predict(self, sentence: str) -> JsonDict:
        return self.predict_json({"sentence": sentence})

    def predict_json(self, inputs: JsonDict) -> JsonDict:
        return self.predict_instance(self._json_to_instance(inputs))

    def predict_batch_json(self, inputs: list[JsonDict]) -> list[JsonDict]:
        return self.predict_batch_instance(self._batch_json_to_instances(inputs))

    def _batch_json_to_instances(self, json_dicts: list[JsonDict]) -> list[Instance]:
        return list(map(self._json_to_instance, json_dicts))

    def predict_instance(self, instance: Instance) -> JsonDict:
        return self._predict([instance])[0]

    def predict_batch_instance(self, instances: list[Instance]) -> list[JsonDict]:
        """Takes any number of instances, runs them in batches of similar length, and keeps their order."""
        results: dict[int, JsonDict] = {}
        for rows in self._batches_by_length(instances):
            results.update(zip(rows, self._predict([instances[row] for row in rows]), strict=True))
        return [results[row] for row in range(len(instances))]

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
        raise ConfigurationError(str(why_left_out("interpret")))

    get_interpretable_text_field_embedder = get_interpretable_layer

    def _predict(self, instances: list[Instance]) -> list[JsonDict]:
        for instance in instances:
            self._dataset_reader.apply_token_indexers(instance)
        # What `sanitize` does, far sooner.
        outputs = orjson.loads(_as_json(self._model.forward_on_instances(instances)))
        return [self._finish(instance, each) for instance, each in zip(instances, outputs, strict=True)]

    def _finish(self, instance: Instance, prediction: JsonDict) -> JsonDict:
        """Adds what only the input can tell."""
        return prediction

    def _batches_by_length(self, instances: list[Instance]) -> Iterator[list[int]]:
        check_positive(batch_size=self.batch_size)
        lengths = [
            sum(
                each.rough_length() if isinstance(each, TextField) else len(each)
                for each in instance.fields.values()
                if isinstance(each, SequenceField | TensorField)
            )
            for instance in instances
        ]
        rows: list[int] = []
        for row in sorted(range(len(instances)), key=lengths.__getitem__):
            if rows and (len(rows) == self.batch_size or lengths[row] * (len(rows) + 1) > MAX_BATCH_TOKENS):
                yield rows
                rows = []
            rows.append(row)
        if rows:
            yield rows

    def _json_to_instance(self, json_dict: JsonDict) -> Instance:
        first, *others = self._reader_arguments
        arguments = {first.name: self._first_argument(first, json_dict)}
        for parameter in others:
            if parameter.default is parameter.empty and parameter.name not in json_dict:
                raise DataError(f"there is no {parameter.name!r} key.")
            if parameter.name in json_dict and (
                parameter.default is parameter.empty or parameter.name not in _LABEL_ARGUMENTS
            ):
                arguments[parameter.name] = json_dict[parameter.name]
        return self._dataset_reader.text_to_instance(**arguments)

    def _first_argument(self, parameter: inspect.Parameter, json_dict: JsonDict) -> Any:
        annotation = str(parameter.annotation)
        takes_tokens = "Token" in annotation
        if takes_tokens or "[str]" in annotation or parameter.name in ("tokens", "words"):
            tokens = self._tokens(json_dict, parameter.name)[1]
            return [token.text for token in tokens] if "[str]" in annotation and not takes_tokens else tokens
        if parameter.name in json_dict and parameter.annotation not in (str, "str"):
            return json_dict[parameter.name]
        return self._text(json_dict, parameter.name)

    def _text(self, json_dict: JsonDict, *keys: str) -> str:
        return text_value(json_dict, [*keys, getattr(self._dataset_reader, "text_key", "text"), "text", "sentence"])

    def _tokens(self, json_dict: JsonDict, key: str = "tokens") -> tuple[str, list[Token]]:
        """A text and its tokens. The object may give the tokens themselves, as a list of strings under `key`."""
        if key not in json_dict:
            text = self._text(json_dict)
            return text, self._tokenizer.tokenize(text)
        words = json_dict[key]
        if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
            raise DataError(f"{key!r} must be a list of strings.")
        return " ".join(words), [Token(word) for word in words]

    @cached_property
    def _reader_arguments(self) -> list[inspect.Parameter]:
        parameters = inspect.signature(self._dataset_reader.text_to_instance).parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        if not named:
            reader = type(self._dataset_reader).__name__
            raise DataError(f"{reader} has no text_to_instance. Add one, or predict with --use-dataset-reader.")
        return named


Predictor.register("default")(Predictor)


def _as_json(value: Any) -> bytes:
    def plain(item: Any) -> Any:
        return item.tolist() if hasattr(item, "tolist") else sanitize(item)

    options = orjson.OPT_NON_STR_KEYS | orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_SERIALIZE_NUMPY
    return orjson.dumps(value, plain, options)
