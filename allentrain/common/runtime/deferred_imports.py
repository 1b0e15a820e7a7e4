"""Spares a library the import of a large package, of which it wants one function that it may never call."""

import builtins
import importlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any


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
