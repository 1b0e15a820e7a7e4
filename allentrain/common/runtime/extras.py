"""Imports the libraries that only some users install, and no more of them than is needed."""

import builtins
import importlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from allentrain.common.checks import ConfigurationError


def import_extra(module: str, extra: str) -> Any:
    """Imports the module, or says which of the package's extras has it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise ConfigurationError(
            f'This needs {error.name}. Install it with: pip install "allentrain[{extra}]"'
        ) from None


@contextmanager
def deferring(functions: Mapping[str, str]) -> Iterator[None]:
    """Inside this, `from MODULE import FUNCTION` imports nothing until the function is called, for each pair given.

    Any other statement that imports those modules does so at once.
    """
    usual_import = builtins.__import__

    def defer_or_import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if level == 0 and name in functions and fromlist == (functions[name],):
            return SimpleNamespace(**{functions[name]: _deferred(name, functions[name])})
        return usual_import(name, globals, locals, fromlist, level)

    builtins.__import__ = defer_or_import
    try:
        yield
    finally:
        builtins.__import__ = usual_import


def _deferred(module: str, function: str) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        return getattr(importlib.import_module(module), function)(*args, **kwargs)

    return call
