"""A config, or a part of one, that knows where it stands."""

import json
import logging
import os
import posixpath
import zlib
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from allentrain.common.checks import ConfigurationError, suggest
from allentrain.common.config import credentials
from allentrain.common.config.dotted_keys import apply_overrides, flatten
from allentrain.common.file_utils import PathOrUrl, cached_path, write_atomically
from allentrain.common.limits import MAX_NESTING, is_nested_too_deeply
from allentrain.common.util import JsonDict

logger = logging.getLogger(__name__)

Overrides = str | JsonDict
_REQUIRED: Any = object()
_USUAL_ORDERS = [
    ["dataset_reader", "model", "train_data_path", "validation_data_path", "test_data_path", "trainer", "vocabulary"],
    ["type"],
]


class Params(MutableMapping[str, Any]):
    """A mapping of config keys. `history` is the dotted path that leads to it, such as `"trainer."`."""

    def __init__(self, params: JsonDict, history: str = "") -> None:
        self.params = params
        self.history = history
        self.dropped_keys: list[str] = []

    @classmethod
    def from_file(
        cls, params_file: PathOrUrl, params_overrides: Overrides = "", ext_vars: Mapping[str, str] | None = None
    ) -> "Params":
        """Evaluates a Jsonnet or JSON file. `std.extVar` reads `ext_vars`, then the environment."""
        path = cached_path(params_file)
        try:
            source = Path(path).read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise ConfigurationError(f"{params_file} cannot be read as UTF-8 text: {error}.") from None
        location = os.fspath(params_file)
        if "://" in location:
            importer = partial(_import_beside, location)
            config = _evaluate_jsonnet(location.partition("?")[0], source, ext_vars, import_callback=importer)
        else:
            config = _evaluate_jsonnet(path, source, ext_vars)
        return cls(config).with_overrides(params_overrides, ext_vars)

    def with_overrides(self, overrides: Overrides, ext_vars: Mapping[str, str] | None = None) -> "Params":
        """A copy in which dotted keys set single values, and nested objects replace whole subtrees."""
        result = self.duplicate()
        if dropped := apply_overrides(result.params, parse_overrides(overrides, ext_vars)):
            result.dropped_keys += dropped
            logger.warning(
                "The overrides dropped %s. A dotted key sets one value and keeps the rest.", ", ".join(dropped)
            )
        credentials.remember(result.params, ext_vars)
        return result

    def pop(self, key: str, default: Any = _REQUIRED, keep_as_dict: bool = False) -> Any:
        if key not in self.params and default is _REQUIRED:
            raise ConfigurationError(f"{self.history}{key} is required.", path=self.history + key)
        value = self.params.pop(key, default)
        return value if keep_as_dict else self._wrap(key, value)

    def pop_int(self, key: str, default: Any = _REQUIRED) -> int | None:
        value = self.pop(key, default)
        return None if value is None else int(value)

    def pop_float(self, key: str, default: Any = _REQUIRED) -> float | None:
        value = self.pop(key, default)
        return None if value is None else float(value)

    def pop_bool(self, key: str, default: Any = _REQUIRED) -> bool | None:
        value = self.pop(key, default)
        if value not in (None, True, False, "true", "false"):
            raise ConfigurationError(f"{self.history}{key} must be true or false.", path=self.history + key)
        return None if value is None else value in (True, "true")

    def pop_choice(
        self, key: str, choices: Sequence[Any], default_to_first_choice: bool = False, allow_class_names: bool = True
    ) -> Any:
        value = self.pop(key, choices[0] if default_to_first_choice else _REQUIRED)
        if value not in choices and not (allow_class_names and "." in str(value)):
            hint = suggest(str(value), map(str, choices))
            raise ConfigurationError(f"{self.history}{key} cannot be {value!r}.\n{hint}", path=self.history + key)
        return value

    def assert_empty(self, class_name: str) -> None:
        if self.params:
            keys = ", ".join(self.history + key for key in self.params)
            raise ConfigurationError(f"{class_name} does not use {keys}.", path=self.history)

    def as_dict(self, quiet: bool = False, infer_type_and_cast: bool = False) -> JsonDict:
        """With `infer_type_and_cast`, strings that spell numbers or truth values become those."""
        return _cast(self.params) if infer_type_and_cast else self.params

    def as_ordered_dict(self, preference_orders: Sequence[Sequence[str]] | None = None) -> JsonDict:
        """At every depth, the keys that the orders name come first, and then the others by the alphabet."""
        return _ordered(self.params, [key for order in preference_orders or _USUAL_ORDERS for key in order])

    def get_hash(self) -> str:
        """Changes with the content, and not with the order of the keys."""
        return str(zlib.adler32(json.dumps(self.params, sort_keys=True, default=_plain).encode()))

    def as_flat_dict(self) -> JsonDict:
        return dict(flatten(self.params))

    def duplicate(self) -> "Params":
        credentials.remember(self.params)  # Whatever is built, in any process, is built from a copy.
        twin = deepcopy(self)
        twin.params = _unshared(twin.params)
        return twin

    def to_file(self, params_file: PathOrUrl, preference_orders: Sequence[Sequence[str]] | None = None) -> None:
        """Each credential is written as `REDACTED`."""
        config = self.as_ordered_dict(preference_orders) if preference_orders else self.params
        config = credentials.without_credentials(json.loads(json.dumps(config, default=_plain)), self.history[:-1])
        with write_atomically(params_file) as temporary:
            temporary.write_text(json.dumps(config, indent=2) + "\n")

    def _wrap(self, key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return Params(value, f"{self.history}{key}.")
        if isinstance(value, list):
            return [self._wrap(f"{key}.{index}", item) for index, item in enumerate(value)]
        return value

    def __getitem__(self, key: str) -> Any:
        return self._wrap(key, self.params[key])

    def __setitem__(self, key: str, value: Any) -> None:
        self.params[key] = value.params if isinstance(value, Params) else value

    def __delitem__(self, key: str) -> None:
        del self.params[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.params)

    def __len__(self) -> int:
        return len(self.params)

    def __repr__(self) -> str:
        return f"{self.history}Params({self.params})"


def parse_overrides(overrides: Overrides, ext_vars: Mapping[str, str] | None = None) -> JsonDict:
    if not isinstance(overrides, str):
        return overrides
    return _evaluate_jsonnet("overrides", overrides, ext_vars) if overrides.strip() else {}


def _unshared(value: Any) -> Any:
    """A config from Python may hold one dict in two places, and an override must change only one."""
    if type(value) is dict:
        return {key: _unshared(item) for key, item in value.items()}
    return list(map(_unshared, value)) if type(value) is list else value


def _ordered(config: JsonDict, first: list[str]) -> JsonDict:
    keys = dict.fromkeys([*filter(config.__contains__, first), *sorted(config)])
    return {key: _ordered(config[key], first) if isinstance(config[key], dict) else config[key] for key in keys}


def _cast(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _cast(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_cast, value))
    if not isinstance(value, str):
        return value
    for kind in (int, float):
        with suppress(ValueError):
            return kind(value)
    return {"true": True, "false": False}.get(value.lower(), value)


def _plain(value: Any) -> Any:
    if isinstance(value, Params):
        return value.params
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise ConfigurationError(f"A config that is saved can hold only JSON values and paths, not {value!r}.")


def _import_beside(config_url: str, folder: str, name: str) -> tuple[str, bytes]:
    """For a config at a URL. Its siblings get its query, which may name a branch or give access to the folder."""
    if "://" in name:
        location = name
    elif os.path.isabs(name) or "://" not in folder:
        location = os.path.join(folder, name)
    else:
        scheme, _, path = folder.partition("://")
        location = f"{scheme}://{posixpath.normpath(path + name)}"
        if urlsplit(location).netloc == urlsplit(config_url).netloc:
            location += "".join(config_url.partition("?")[1:])
    return location.partition("?")[0], Path(cached_path(location)).read_bytes()


def _evaluate_jsonnet(name: str, source: str, ext_vars: Mapping[str, str] | None, **options: Any) -> JsonDict:
    import _jsonnet

    # Jsonnet refuses all the variables if one of them is not valid UTF-8.
    variables = {key: value for key, value in os.environ.items() if _is_encodable(key + value)} | dict(ext_vars or {})
    # Jsonnet cannot ask whether a variable is set, so they are all given as one object too.
    as_object = {"allentrain.environment": json.dumps(variables, ensure_ascii=False)}
    try:
        config = json.loads(_jsonnet.evaluate_snippet(name, source, ext_vars=variables, ext_codes=as_object, **options))
    except RuntimeError as error:
        lines = [line.strip() for line in str(error).strip().splitlines()[:2]]
        if "undefined external variable" in lines[0]:
            lines.append("Set it in the environment.")
        raise ConfigurationError("\n".join([f"{name} is not valid Jsonnet.", *lines])) from None
    if is_nested_too_deeply(config):
        raise ConfigurationError(f"{name} is nested more than {MAX_NESTING} deep.")
    if not isinstance(config, dict):
        raise ConfigurationError(f"{name} must be an object in braces, not {json.dumps(config)[:40]}.")
    return config


def _is_encodable(text: str) -> bool:
    return text.encode(errors="ignore").decode() == text
