"""Imports the packages that register users' own components."""

import importlib
import os
import pkgutil
import sys
from collections.abc import Iterable
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from allentrain.common.checks import ConfigurationError

ENTRY_POINT_GROUP = "allentrain.plugins"
LOCAL_PLUGINS_FILE = ".allentrain_plugins"


def import_plugins(include_packages: Iterable[str] = ()) -> None:
    """Imports the entry points, the modules listed in the plugin files, and then `include_packages`."""
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        _import(entry_point.module, f"the entry point {entry_point.name}")
    for file in filter(Path.is_file, [Path(LOCAL_PLUGINS_FILE), Path.home() / ".allentrain" / "plugins"]):
        for line in file.read_text(encoding="utf-8-sig").splitlines():
            if name := line.partition("#")[0].strip():
                _import(name, str(file))
    for name in include_packages:
        import_module_and_submodules(name)


def import_module_and_submodules(package_name: str, exclude: set[str] | None = None) -> None:
    if package_name in (exclude or ()):
        return
    module = _import(package_name, "--include-package")
    for submodule in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if submodule.name != "__main__":  # Importing it would run the package as a program.
            import_module_and_submodules(f"{package_name}.{submodule.name}", exclude)


def make_working_directory_importable() -> None:
    # Last, so that a stray file cannot shadow an installed library.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
        importlib.invalidate_caches()


def _import(name: str, source: str) -> ModuleType:
    make_working_directory_importable()
    if name.endswith(".py") or not all(name.split(".")) or "/" in name:
        raise ConfigurationError(
            f"{source} names {name}, which is a path. Give a module name, such as my_package.models."
        )
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ConfigurationError(f"The plugin {name}, named by {source}, cannot be imported: {error}.") from error
