"""Lets a package offer names without importing them, so that a command loads only what it uses."""

import ast
import importlib
import sys
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any


def imported_on_demand(module_name: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which makes one of the imports under its `if TYPE_CHECKING:` when that is asked for.

    So one list serves readers, type checkers and Python.
    """
    module: Any = sys.modules[module_name]

    def is_submodule(name: str) -> bool:
        may_be = "__path__" in vars(module) and name.isidentifier() and not name.startswith("_")
        return may_be and find_spec(f"{module_name}.{name}") is not None

    def get(name: str) -> Any:
        homes = homes_of(module_name)
        if name in homes:
            value = getattr(importlib.import_module(homes[name]), name)
        elif is_submodule(name):
            value = importlib.import_module(f"{module_name}.{name}")
        else:
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
        setattr(module, name, value)
        return value

    module.__dir__ = lambda: sorted({*vars(module), *homes_of(module_name)})
    return get


@cache
def homes_of(module_name: str) -> dict[str, str]:
    """The module that each of those names is imported from."""
    loader: Any = sys.modules[module_name].__loader__
    blocks = [node for node in ast.parse(loader.get_source(module_name)).body if isinstance(node, ast.If)]
    imports = [node for block in blocks for node in block.body if isinstance(node, ast.ImportFrom)]
    return {alias.name: str(node.module) for node in imports for alias in node.names}
