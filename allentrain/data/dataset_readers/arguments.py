"""Fills the arguments of a reader's `text_to_instance` from a JSON object."""

import inspect
import typing
from collections.abc import Callable, Iterable
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints

from allentrain.common import JsonDict
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.config.signatures import signature_of
from allentrain.data import DatasetReader, Instance, Token
from allentrain.data.fields import TextField
from allentrain.data.formats.json_lines import json_value, text_value
from allentrain.data.formats.source import fold
from allentrain.data.task import Task

USUAL_TEXT_KEYS = ("text", "sentence")
# A text under one of these is refused, and never converted, if the reader would take it letter by letter.
_NAMES_OF_LISTS = ("tokens", "words")
SECOND_TEXT = "second_text"
_TOKENS, _STRINGS = list[Token], list[str]

Tokenize = Callable[[str], list[Token]]


class Argument(NamedTuple):
    """`keys` are those that may hold its value, the best first. `types` is empty if it has no annotation."""

    name: str
    keys: list[str]
    types: set[Any]
    is_required: bool

    @property
    def takes_words(self) -> bool:
        return _TOKENS in self.types or _STRINGS in self.types

    def accepts(self, value: Any) -> bool:
        return not self.types or any(_is_of(value, kind) for kind in self.types)


class ReaderArguments:
    """The key that the model was trained on comes first. What a value becomes follows from its annotation alone.

    With `first_takes_tokens`, a first argument that has no annotation is given tokens. `training_reader` is the one
    that the model was trained with, if that is another. The text keys of both then work.
    """

    def __init__(
        self, reader: DatasetReader, first_takes_tokens: bool = False, training_reader: DatasetReader | None = None
    ) -> None:
        self._reader = reader
        first, *others = _arguments_of(reader)
        if first_takes_tokens and not first.types:
            first = first._replace(types={_TOKENS})
        unused = {*getattr(reader, "unused_arguments", ()), *Task.of(reader).gold_roles}
        self._others = [other for other in others if other.is_required or other.name not in unused]

        is_pair = getattr(reader, "reads_pairs", False) and bool(self._others)
        self._own_keys = _text_keys(reader, first.name, is_pair)
        self._trained_keys = self._own_keys
        if hasattr(training_reader, "text_key"):
            self._trained_keys = _text_keys(training_reader, first.name, is_pair)
        if is_pair:
            self._require_second_text(*self._trained_keys)
        self.first = first._replace(keys=self._keys_for(first, is_pair))

    def _require_second_text(self, first_key: str, second_key: str) -> None:
        names = [other.name for other in self._others]
        place = names.index(SECOND_TEXT) if SECOND_TEXT in names else 0
        keys = [second_key, *(key for key in (names[place], SECOND_TEXT) if key != first_key)]
        self._others[place] = Argument(names[place], keys, {str}, is_required=True)

    def _keys_for(self, first: Argument, is_pair: bool) -> list[str]:
        """No key fills two arguments, unless one is a text and the first is its words."""
        taken = {other.keys[0] for other in self._others if other.takes_words or not first.takes_words}
        trained_key = self._trained_keys[0]
        free = [key for key in (first.name, *USUAL_TEXT_KEYS) if key not in taken]
        return [trained_key, *free] if is_pair or trained_key not in taken else free

    def _under_trained_keys(self, inputs: JsonDict) -> JsonDict:
        """An input that has the validation data's text keys, and not the training data's, is read by those."""
        if self._own_keys == self._trained_keys:
            return inputs
        if _has_all(inputs, self._trained_keys) or not _has_all(inputs, self._own_keys):
            return inputs
        texts = [inputs[present_key(inputs, [key])] for key in self._own_keys]
        return inputs | dict(zip(self._trained_keys, texts, strict=True))

    def instance(self, inputs: JsonDict, tokenize: Tokenize) -> Instance:
        inputs = self._under_trained_keys(inputs)
        arguments = [self.first, *(other for other in self._others if other.is_required or other.name in inputs)]
        values = {argument.name: self._value(argument, inputs, tokenize) for argument in arguments}
        try:
            instance = self._reader.text_to_instance(**values)
        except (TypeError, AttributeError) as error:
            for argument in arguments:
                value = values[argument.name]
                if not argument.accepts(value):
                    raise DataError(f"the reader cannot take {value!r:.40} as {argument.name!r}.") from error
            if self._is_guess(inputs):
                raise self._needs_annotation() from error
            raise
        if self._is_guess(inputs) and _holds_characters(instance, values[self.first.name]):
            raise self._needs_annotation()
        return instance

    def first_value(self, inputs: JsonDict) -> Any:
        inputs = self._under_trained_keys(inputs)
        return json_value(inputs, present_key(inputs, self.first.keys))

    def _value(self, argument: Argument, inputs: JsonDict, tokenize: Tokenize) -> Any:
        key = present_key(inputs, argument.keys)
        if key not in inputs and argument is self.first and argument.takes_words and "text" in argument.keys:
            key = "text"  # Most users have a text, so that is what the error asks for.
        value = json_value(inputs, key)
        is_optional = not argument.is_required and argument is not self.first
        if value is None and is_optional:
            return None
        if isinstance(value, str) and str in argument.types:
            return value
        if argument.types == {str} and not is_optional:
            return text_value(inputs, [key])
        if not argument.takes_words:
            return value
        # Only a text is split: a string in the place of the list is a mistake.
        is_text = argument is self.first and (key != argument.name or key in USUAL_TEXT_KEYS)
        if is_text and not isinstance(value, list):
            tokens = tokenize(text_value(inputs, [key]))
            return tokens if _TOKENS in argument.types else [token.text for token in tokens]
        if _is_of(value, _STRINGS):
            return [Token(word) for word in value] if _TOKENS in argument.types else value
        if not argument.accepts(value):
            raise DataError(f"{key!r} must be a list of strings.")
        return value

    def _is_guess(self, inputs: JsonDict) -> bool:
        """Whether a text stands in for an argument that may be meant for something else."""
        if self.first.types or self.first.name in USUAL_TEXT_KEYS:
            return False
        key = present_key(inputs, self.first.keys)
        return key in USUAL_TEXT_KEYS or (key in _NAMES_OF_LISTS and isinstance(inputs[key], str))

    def _needs_annotation(self) -> ConfigurationError:
        method = f"{type(self._reader).__name__}.text_to_instance"
        return ConfigurationError(
            f"It is not clear whether {method} takes a text or its words as {self.first.name!r}.\n"
            "Annotate that argument as str, list[str] or list[Token], or give a list under its own name."
        )


def present_key(inputs: JsonDict, keys: list[str]) -> str:
    """The first of `keys` that is there, or else the first. That one may differ as a table's header may."""
    if keys[0] in inputs:
        return keys[0]
    wanted = fold(keys[0])
    for key in inputs:
        if isinstance(key, str) and fold(key) == wanted:
            return key
    return next(filter(inputs.__contains__, keys), keys[0])


def _has_all(inputs: JsonDict, keys: list[str]) -> bool:
    return all(present_key(inputs, [key]) in inputs for key in keys)


def _text_keys(reader: object, first_argument: str, is_pair: bool) -> list[str]:
    """Under which a record of that reader's has its text, or its two."""
    first_key = getattr(reader, "text_key", first_argument)
    return [first_key, getattr(reader, "second_text_key", SECOND_TEXT)] if is_pair else [first_key]


def _arguments_of(reader: DatasetReader) -> list[Argument]:
    method = reader.text_to_instance
    # Code often imports these only for its type checker.
    namespace = {**vars(typing), "Token": Token, **getattr(inspect.unwrap(method), "__globals__", {})}
    arguments = [
        Argument(name, [name], _types_of(parameter, namespace), parameter.default is parameter.empty)
        for name, parameter in signature_of(method).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    if not arguments:
        raise ConfigurationError(
            f"{type(reader).__name__} has no text_to_instance. Add one, or predict with --use-dataset-reader."
        )
    return arguments


def _types_of(parameter: inspect.Parameter, namespace: dict[str, Any]) -> set[Any]:
    """The alternatives of its annotation, without None. Any sequence of tokens or of strings counts as a list."""
    if parameter.annotation is parameter.empty:
        return set()
    try:
        annotation = get_type_hints(SimpleNamespace(__annotations__={"it": parameter.annotation}), namespace)["it"]
    except (NameError, AttributeError, SyntaxError, TypeError):
        return set()
    alternatives = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else [annotation]
    return {_simplified(kind) for kind in alternatives if kind not in (NoneType, Any)}


def _simplified(kind: Any) -> Any:
    container, items = get_origin(kind), [item for item in get_args(kind) if item is not Ellipsis]
    if not (isinstance(container, type) and issubclass(container, Iterable) and len(items) == 1):
        return kind
    choices = get_args(items[0]) if get_origin(items[0]) in (Union, UnionType) else items
    if Token in choices:
        return _TOKENS
    return _STRINGS if items[0] is str else kind


def _is_of(value: Any, kind: Any) -> bool:
    """As far as JSON's own types can tell."""
    if kind in (int, float):
        return isinstance(value, int | float)
    if kind in (str, bool, list, dict):
        return isinstance(value, kind)
    container, items = get_origin(kind), get_args(kind)
    if isinstance(container, type) and issubclass(container, Iterable) and len(items) == 1:
        return isinstance(value, list | tuple) and all(_is_of(item, items[0]) for item in value)
    return kind is not Token or isinstance(value, Token)


def _holds_characters(instance: Instance, text: Any) -> bool:
    if not isinstance(text, str) or len(text) < 2:
        return False
    return any(isinstance(field, TextField) and list(field.words) == list(text) for field in instance.fields.values())
