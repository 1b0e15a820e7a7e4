"""Components that a config chooses by name."""

import importlib
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, TypeVar

from allentrain.common.checks import ConfigurationError, suggest
from allentrain.common.config.built_in import BUILT_IN
from allentrain.common.config.from_params import FromParams
from allentrain.common.config.params import Params

Class = TypeVar("Class", bound=type)
Entry = tuple[type, str | None]

_registries: dict[type, dict[str, Entry]] = {}
# Not an argument, as it must reach plugins' constructors; not plain state, as other threads may still import.
_may_import = ContextVar("may_import", default=True)


@contextmanager
def imports_forbidden() -> Iterator[None]:
    """Inside this, a dotted class path can name only a module that is already imported."""
    token = _may_import.set(False)
    try:
        yield
    finally:
        _may_import.reset(token)


def may_import() -> bool:
    return _may_import.get()


def bases_with_components() -> list[type]:
    for homes in BUILT_IN.values():
        for module in homes:
            importlib.import_module(f"allentrain.{module}")
    return list(_registries)


def modules_with_components() -> list[str]:
    """What a new process must import to know the components that this one does. Python itself imports the script."""
    modules = {cls.__module__ for registry in _registries.values() for cls, _ in registry.values()}
    return [name for name in list(sys.modules) if name in modules and name not in ("__main__", "__mp_main__")]


class Registrable(FromParams):
    """A base class whose subclasses are registered under names, which the config's `type` key chooses among."""

    default_implementation: ClassVar[str | None] = None
    closed_methods: ClassVar[Mapping[str, str]] = {}
    """Methods that a subclass may not override, each with what to do instead."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "closed_methods" in vars(cls):
            return
        for name, remedy in cls.closed_methods.items():
            if name in vars(cls):
                raise ConfigurationError(f"{cls.__name__} cannot override {name}. {remedy}")

    def to_params(self) -> Params:
        names = [name for registry in _registries.values() for name, (cls, _) in registry.items() if cls is type(self)]
        choice = {"type": names[0]} if names else {}
        return Params(choice | super().to_params().params)

    @classmethod
    def register(cls, name: str, constructor: str | None = None, exist_ok: bool = False) -> Callable[[Class], Class]:
        """A class decorator. `constructor` names a class method to call in place of `__init__`."""

        def add(subclass: Class) -> Class:
            _import_built_in(cls, name)  # So that a name is taken, or replaced, whatever has been loaded so far.
            registry = _registries.setdefault(cls, {})
            if name in registry and not exist_ok and _full_name(registry[name][0]) != _full_name(subclass):
                raise ConfigurationError(
                    f"The {cls.__name__} name {name!r} is taken by {_full_name(registry[name][0])}. "
                    "Choose another, or pass exist_ok=True to replace it."
                )
            registry[name] = (subclass, constructor)
            return subclass

        return add

    @classmethod
    def by_name(cls, name: str) -> Callable[..., Any]:
        subclass, constructor = cls.resolve_class_name(name)
        return getattr(subclass, constructor) if constructor else subclass

    @classmethod
    def list_available(cls) -> list[str]:
        """The registered names, with the default first."""
        return sorted(cls._entries(), key=lambda name: (name != cls.default_implementation, name))

    @classmethod
    def is_registered(cls, name: str) -> bool:
        """Unlike `list_available`, it imports no other component."""
        return name in cls._entries(name)

    @classmethod
    def resolve_class_name(cls, name: str) -> Entry:
        """The class and the named constructor for a registered name, or for a path such as `my_package.MyModel`."""
        entries = cls._entries(name)
        if name in entries:
            return entries[name]
        if name.partition(".")[0] in ("allennlp", "allennlp_models"):
            raise ConfigurationError(f"{name} is AllenNLP's. `allentrain migrate` finds its counterpart.")
        if "." in name:
            return cls._import_class(name), None
        raise cls._unknown(name)

    @classmethod
    def _unknown(cls, name: str) -> ConfigurationError:
        from allentrain.common.config.omitted_features import why_left_out

        hint = why_left_out(name) or suggest(name, cls._entries(), "names")
        return ConfigurationError(
            f"{name!r} is not a registered {cls.__name__}.\n{hint}\n"
            "If it is your own, name its package with --include-package."
        )

    @classmethod
    def choose_implementation(cls, name: object) -> tuple[type, str | None, str]:
        """The class, constructor and title that the value of a `type` key stands for; `None` if it was left out."""
        if name is None:
            if cls not in _registries and not _built_in_homes(cls):
                return cls, None, cls.__name__
            name = cls.default_implementation
        if not isinstance(name, str):
            raise ConfigurationError(f"it must name one of: {', '.join(cls.list_available())}.")
        return *cls.resolve_class_name(name), f"the {name} {cls.__name__}"

    @classmethod
    def _entries(cls, wanted: str | None = None) -> dict[str, Entry]:
        """With a `wanted` name, other built-in ones may be missing."""
        for base in cls.__mro__:
            _import_built_in(base, wanted)
        return {
            name: entry
            for base in reversed(cls.__mro__)
            for name, entry in _registries.get(base, {}).items()
            if base is cls or issubclass(entry[0], cls)
        }

    @classmethod
    def _built_in_called(cls, class_name: str) -> type | None:
        """Whatever its module, as a stored config may name one that the class has since left."""
        classes = (entry[0] for entry in cls._entries().values())
        ours = (found for found in classes if found.__module__.startswith("allentrain."))
        return next((found for found in ours if found.__name__ == class_name), None)

    @classmethod
    def _import_class(cls, path: str) -> type:
        module_name, _, class_name = path.rpartition(".")
        is_ours = module_name.startswith("allentrain.") and "__" not in module_name
        if is_ours and (built_in := cls._built_in_called(class_name)):
            return built_in
        if module_name not in sys.modules and not is_ours and not _may_import.get():
            raise ConfigurationError(
                f"{path} is in a module that is not imported, and an archive may not import code.\n"
                f"If you trust it, add --include-package {module_name}."
            )
        try:
            module = importlib.import_module(module_name)
            # Another library's `__getattr__` may import anything.
            found = getattr(module, class_name, None) if is_ours else vars(module).get(class_name)
        except (ImportError, ValueError, TypeError) as error:
            raise ConfigurationError(f"{path} cannot be imported: {error}.") from error
        if not (isinstance(found, type) and issubclass(found, cls)):
            raise ConfigurationError(f"{path} is not a subclass of {cls.__name__}.")
        return found


def _built_in_homes(base: type) -> Mapping[str, str]:
    return BUILT_IN.get(base.__name__, {}) if base.__module__.startswith("allentrain.") else {}


def _import_built_in(base: type, wanted: str | None) -> None:
    """The module that registers that name or, for `None`, all that register one."""
    for module, names in _built_in_homes(base).items():
        if wanted is None or wanted in names.split():
            importlib.import_module(f"allentrain.{module}")


def _full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
