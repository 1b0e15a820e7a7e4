"""Which of an archive's settings may steer a command. The archive may have come from anyone.

A setting is taken if it is a number, a switch, one of a fixed set of choices, or text under a key that is listed here.
Any other text could name a program, a file, a module or a service.
"""

import json
from collections.abc import Container, Iterator, Mapping
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from allentrain.common import JsonDict
from allentrain.common.checks import ConfigurationError
from allentrain.common.config.construction import Place, plan
from allentrain.common.config.credentials import texts_in
from allentrain.common.config.registrable import imports_forbidden
from allentrain.common.config.signatures import Key, constructor_keys
from allentrain.data import DataLoader, DatasetReader
from allentrain.data.word_vectors import why_unusable
from allentrain.models import Model
from allentrain.training import TrainerCallback
from allentrain.training.engines import Engine

# These name metrics, parameters, fields, tasks or tags.
_HARMLESS_TEXT = {
    *("validation_metric", "grad_norm_type", "start_method", "sorting_keys", "turns"),
    *("parameters", "parameter_groups", "no_grad", "activation_checkpointing", "units"),
    *("task", "tag", "implies", "allowed"),
}
# Others act on the world with no setting at all: wandb talks to a service, and deepspeed runs a compiler.
_HARMLESS_TYPES: dict[type, set[str]] = {
    TrainerCallback: {
        *("attention_plots", "console_logger", "gradual_unfreezing", "null", "parameter_summary", "resources"),
        *("should_validate_callback", "step_log", "tensorboard", "track_epoch_callback"),
    },
    Engine: {"ddp", "fsdp", "single"},
}
# Whatever their values: these choose the data, run a compiler, or are about the old run's machine or its data's size.
_NEVER_IN_READERS = {"serialization_dir", "max_instances", "encoding"}
_NEVER = {
    *("reader", "data_path", "cache_directory"),
    *("compile", "cuda_device", "distributed", "local_rank", "world_size"),
    *("batches_per_epoch", "instances_per_epoch", *_NEVER_IN_READERS),
}
_SUPPLIED_BY_THE_RUN = (DataLoader, DatasetReader, Model)
_REFUSED = object()


class Inheritance:
    """Gives the harmless part of each section, and notes the dotted keys that it has `left_out`.

    With `keeps_plugins_text`, a plugin also gets the text of its own keys, as its readers and models always do.
    """

    def __init__(self, keeps_plugins_text: bool = False) -> None:
        self._keeps_plugins_text = keeps_plugins_text
        self.left_out: list[str] = []

    def section(self, base: type, config: Any, path: str) -> Any:
        """Of a trainer or a data loader."""
        with imports_forbidden():
            return self._component(base, config, path)

    def reader(self, config: Any, path: str) -> Any:
        """Its text stays, as the model depends on it. So a reader must first be built as `load_archive` builds it."""
        kept = self._for_other_data(config, path)
        with imports_forbidden():
            plan(DatasetReader | None, kept, Place(path, None))
        return kept

    def _for_other_data(self, config: Any, path: str) -> Any:
        if isinstance(config, list):
            return [self._for_other_data(item, f"{path}.{number}") for number, item in enumerate(config)]
        if not isinstance(config, dict):
            return config
        kept = {name: value for name, value in config.items() if name not in _NEVER_IN_READERS}
        self.left_out += [f"{path}.{name}" for name in config if name not in kept and config[name] is not None]
        return {name: self._for_other_data(value, f"{path}.{name}") for name, value in kept.items()}

    def _component(self, base: Any, config: Any, path: str) -> Any:
        if not isinstance(config, dict | str):
            return config
        settings = {"type": config} if isinstance(config, str) else config
        kind = settings.get("type") or getattr(base, "default_implementation", None)
        if base in _HARMLESS_TYPES and str(kind) not in _HARMLESS_TYPES[base]:
            return _REFUSED
        keys, kept = _keys_of(base, settings.get("type"), path), {}
        for name, value in settings.items():
            taken = value if name == "type" else self._setting(name, keys.get(name), value, f"{path}.{name}")
            if taken is not _REFUSED:
                kept[name] = taken
            elif value is not None:
                self.left_out.append(f"{path}.{name}")
        return config if isinstance(config, str) else kept

    def _setting(self, name: str, key: Key | None, value: Any, path: str) -> Any:
        if name in _NEVER:
            return _REFUSED
        is_ours = key is not None and key.function.__module__.startswith("allentrain.")
        if self._keeps_plugins_text and not is_ours:
            return value
        if key is None:
            return _REFUSED
        types = list(_types_in(key.annotation))
        base = next((kind for kind in types if isinstance(kind, type) and hasattr(kind, "from_params")), None)
        if base is None:
            texts = {text for _, text in texts_in(value)}
            is_harmless = name in _HARMLESS_TEXT or texts <= set(_choices_of(types))
            return value if is_harmless else _REFUSED
        if issubclass(base, _SUPPLIED_BY_THE_RUN):
            return _REFUSED
        if isinstance(value, dict) and any(get_origin(kind) in (dict, Mapping) for kind in types):
            return self._items(base, value, path)
        return self._components(base, value, path)

    def _components(self, base: type, value: Any, path: str) -> Any:
        if isinstance(value, list):
            return list(self._items(base, dict(enumerate(value)), path).values())
        return self._component(base, value, path)

    def _items(self, base: type, items: dict[Any, Any], path: str) -> JsonDict:
        taken = {name: self._components(base, item, f"{path}.{name}") for name, item in items.items()}
        self.left_out += [f"{path}.{name}" for name in taken if taken[name] is _REFUSED]
        return {name: item for name, item in taken.items() if item is not _REFUSED}


def word_lists(config: JsonDict, trusted: Container[str] = ()) -> dict[str, str]:
    """By namespace, the file that has every word that may be added to the vocabulary."""
    settings = config.get("vocabulary")
    if not isinstance(settings, dict) or not settings.get("only_include_pretrained_words"):
        return {}
    files = plan(dict[str, str], settings.get("pretrained_files") or {}, Place("vocabulary.pretrained_files", None))({})
    for namespace, file in files.items():
        if file not in trusted and (why := why_unusable(file)):
            remedy = json.dumps({f"vocabulary.pretrained_files.{namespace}": "FILE"})
            raise ConfigurationError(
                f"The archive takes only the words of {file}, but {why}.\nName a local copy, with -o '{remedy}'."
            )
    return files


def _keys_of(base: Any, name: object, path: str) -> dict[str, Key]:
    if not hasattr(base, "choose_implementation"):
        return constructor_keys(base)
    try:
        cls, constructor, _ = base.choose_implementation(name)
    except ConfigurationError as error:
        raise ConfigurationError(f"The archive's {path}.type is wrong: {error}") from None
    return constructor_keys(cls, constructor or "__init__")


def _types_in(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _types_in(argument)


def _choices_of(types: list[Any]) -> Iterator[Any]:
    for kind in types:
        if get_origin(kind) is Literal:
            yield from get_args(kind)
        elif isinstance(kind, type) and issubclass(kind, Enum):
            yield from (member.value for member in kind)
