"""Lets `@overrides` accept the signatures that users give their methods."""

from inspect import isfunction
from typing import Any


class Overridable:
    """Each model's `forward` has arguments of its own, and code from AllenNLP has annotations such as `mask: Tensor =
    None`. `@overrides` would refuse both. It compares no signatures if the base's has an annotation that it cannot
    resolve, so our methods are given one. It still checks that the method exists.
    """

    __slots__ = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name, member in vars(cls).items() if cls.__module__.startswith("allentrain.") else ():
            if isfunction(function := getattr(member, "__func__", member)) and name != "__init__":
                function.__annotations__["overrides"] = "any_signature"
