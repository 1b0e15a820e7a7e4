"""Pretrained models and tokenizers by name or folder, and the copies of them that an archive holds."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.config.credentials import PLACEHOLDER, without_credentials, without_placeholders
from allentrain.common.file_utils import check_not_confined, read_json_object
from allentrain.common.runtime.extras import deferring, import_extra
from allentrain.common.util import JsonDict

_INDEX_NAME = "index.json"
# Under these, transformers reads other files or runs code from elsewhere.
_UNSAFE = re.compile(r"_(files?|dir)$|^(vocab|merges|config|proxies)$|remote_code|implementation|kernel(s|_config)")
# transformers imports these, if they are installed, for assisted generation and object detection. That takes seconds.
_RARELY_CALLED = {"sklearn.metrics": "roc_curve", "scipy.optimize": "linear_sum_assignment"}


class Used(dict[str, Any]):
    """Tokenizers and model configs, by what was asked for."""

    def save(self, folder: Path) -> None:
        for number, part in enumerate(self.values()):
            part.save_pretrained(folder / str(number))
            for name in ("config.json", "tokenizer_config.json"):
                _remove_credentials(folder / str(number) / name)
        if self:
            (folder / _INDEX_NAME).write_text(json.dumps(list(self), indent=2) + "\n")


class _Scope(NamedTuple):
    """What `recording` and `bundled` have put in force."""

    used: Used | None = None
    copies: dict[str, Path] | None = None
    """The folder of each part that the archive holds, by its key."""


# Not an argument: users' own constructors call `get` and `get_tokenizer`, and have nothing to pass on.
_scope: ContextVar[_Scope] = ContextVar("pretrained", default=_Scope())  # noqa: B039


@contextmanager
def _in_force(scope: _Scope) -> Iterator[None]:
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)


def _remove_credentials(file: Path) -> None:
    """transformers saves the arguments that it does not know."""
    if not file.exists():
        return
    settings = json.loads(file.read_bytes())
    cleaned = _without_credentials(settings)
    if cleaned != settings:
        file.write_text(json.dumps(cleaned, indent=2) + "\n")


def _without_credentials(settings: JsonDict) -> JsonDict:
    return {key: value for key, value in without_credentials(settings, "kwargs").items() if value != PLACEHOLDER}


def _key(kind: str, model_name: str, kwargs: JsonDict) -> str:
    """The same with any token, and with none."""
    return json.dumps([kind, without_credentials(model_name), _without_credentials(kwargs)], sort_keys=True)


@contextmanager
def recording() -> Iterator[Used]:
    """Notes what is loaded inside it, whoever loads it."""
    used = Used()
    with _in_force(_scope.get()._replace(used=used)):
        yield used


@contextmanager
def bundled(folder: Path) -> Iterator[None]:
    """Inside this, what `Used.save` wrote takes the place of the hub. Models are built without weights."""
    try:
        keys = json.loads((folder / _INDEX_NAME).read_text()) if folder.exists() else []
        copies = {_key(*json.loads(key)): folder / str(number) for number, key in enumerate(keys)}
    except (OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise DataError(f"the archive's list of pretrained models is damaged: {error}") from None
    with _in_force(_scope.get()._replace(copies=copies)):
        yield


def _bundled_copy(key: str) -> Path | None:
    return (_scope.get().copies or {}).get(key)


def get_tokenizer(model_name: str, **kwargs: Any) -> Any:
    """The fast tokenizer, which callers share. `kwargs` are those of transformers, and `added_tokens`, a list."""
    key = _key("tokenizer", model_name, kwargs)
    if copy := _bundled_copy(key):
        # Its own files are then found in its folder, wherever its config says that they are.
        unset = dict.fromkeys(filter(_UNSAFE.search, read_json_object(copy / "tokenizer_config.json")))
        return _noted(key, _load_tokenizer(str(copy), json.dumps(unset)))
    _check_named(model_name, kwargs)
    return _noted(key, _load_tokenizer(model_name, json.dumps(kwargs, sort_keys=True)))


@lru_cache(maxsize=8)
@deferring(_RARELY_CALLED)
def _load_tokenizer(source: str, settings: str) -> Any:
    kwargs = json.loads(settings)
    added = kwargs.pop("added_tokens", [])
    tokenizer = _from_pretrained("AutoTokenizer", source, kwargs)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ConfigurationError(f"{source} has no fast tokenizer, and allentrain uses only those.")
    tokenizer.add_tokens(added)
    tokenizer.backend_tokenizer.no_padding()  # Some are saved with a length to pad or cut to.
    tokenizer.backend_tokenizer.no_truncation()
    return tokenizer


@deferring(_RARELY_CALLED)
def get(
    model_name: str,
    make_copy: bool = True,
    override_weights_file: str | None = None,
    override_weights_strip_prefix: str | None = None,
    reinit_modules: int | Sequence[int] | Sequence[str] | None = None,
    load_weights: bool = True,
    *,
    auto_class: str = "AutoModel",
    min_vocab_size: int = 0,
    **kwargs: Any,
) -> Any:
    """A model in fp32 and in training mode, which is new whatever `make_copy` says.

    `kwargs` are those of transformers, such as changes to its config.
    """
    from allentrain.nn.pretrained_layers import override_weights, reinitialize  # Every archive loads this file.

    key = _key(auto_class, model_name, kwargs)
    transformers = import_extra("transformers", "transformers")
    build = getattr(transformers, auto_class).from_config
    if copy := _bundled_copy(key):
        model = _without_weights(build, _from_pretrained("AutoConfig", str(copy), {}))
    elif is_bundled():
        _check_named(model_name, kwargs)
        model = _without_weights(build, _from_pretrained("AutoConfig", model_name, kwargs))
    elif load_weights:
        model = _from_pretrained(auto_class, model_name, {"dtype": "float32", **kwargs})
        for parameter in model.parameters():  # Mapped from the file, they are not aligned as the kernels like.
            parameter.data = parameter.data.clone()
    else:
        model = build(_from_pretrained("AutoConfig", model_name, kwargs), dtype="float32", trust_remote_code=False)
    _noted(key, deepcopy(model.config))
    if min_vocab_size > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(min_vocab_size, mean_resizing=not is_bundled())
    if override_weights_file and not is_bundled():
        override_weights(model, override_weights_file, override_weights_strip_prefix or "")
    if reinit_modules:
        reinitialize(model, reinit_modules)
    return model.train()


def _without_weights(build: Any, config: Any) -> Any:
    # The name of an implementation may be that of a kernel on the hub.
    config._attn_implementation = "eager" if config._attn_implementation == "eager" else None
    config._experts_implementation = None
    with import_extra("transformers.initialization", "transformers").no_init_weights():
        model = build(config, dtype="float32", trust_remote_code=False)
    model.tie_weights()
    return model


def _check_named(model_name: str, kwargs: JsonDict) -> None:
    """For what an archive names and does not hold."""
    if not is_bundled():
        return
    check_not_confined(model_name)
    unsafe = [key for key, value in kwargs.items() if value and _UNSAFE.search(key)]
    if unsafe:
        raise ConfigurationError(
            f"This archive asks for {unsafe[0]}, but loading one never runs code or reads other files."
        )


def is_bundled() -> bool:
    """Whether an archive is being loaded, whose weights will replace the first ones."""
    return _scope.get().copies is not None


def _noted(key: str, part: Any) -> Any:
    used = _scope.get().used
    if used is not None:
        used[key] = part
    return part


def _from_pretrained(auto_class: str, source: str, kwargs: JsonDict) -> Any:
    transformers = import_extra("transformers", "transformers")
    options = without_placeholders(kwargs)
    if "use_auth_token" in options:  # transformers 5 would add it to the vocabulary, as a special token.
        options.setdefault("token", options.pop("use_auth_token"))
    try:
        # Left unset, transformers would ask on the terminal whether to run the model's own code.
        options["trust_remote_code"] = bool(options.get("trust_remote_code"))
        return getattr(transformers, auto_class).from_pretrained(os.path.expanduser(source), **options)
    except (OSError, ValueError) as error:
        raise ConfigurationError(f"The pretrained model {source} cannot be loaded: {error}") from error
