"""The base class of everything that a config can build."""

import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any, Self

from allentrain.common.config.any_signature import allow_any_signature
from allentrain.common.config.construction import Place, plan_component
from allentrain.common.config.params import Params
from allentrain.common.util import JsonDict

allow_any_signature()


class FromParams:
    """A class whose constructor's annotations are its config schema."""

    @classmethod
    def from_params(
        cls,
        params: Params | JsonDict | str,
        constructor_to_call: Callable[..., Any] | None = None,
        constructor_to_inspect: Callable[..., Any] | None = None,
        **extras: Any,
    ) -> Self:
        """Checks all of `params`, then builds it. A `Params` is left empty, as all of its keys have been used.

        `extras` go, by name, to every constructor at any depth that has such an argument and no value for it.
        Either constructor may be a class method to use in place of `__init__`.
        """
        config = params.params if isinstance(params, Params) else params
        path = params.history.rstrip(".") if isinstance(params, Params) else ""
        method = constructor_to_inspect or constructor_to_call
        constructor = method.__name__ if inspect.ismethod(method) else None
        place = Place(path, frozenset(extras))
        result = plan_component(cls, config, place, called_on=cls, constructor=constructor)(extras)
        if isinstance(params, Params):
            params.params = {}
        return result

    def to_params(self) -> Params:
        """The config that builds this object, from the arguments that a subclass's `_to_params` gives."""
        return Params(_as_config(self._to_params()))

    def _to_params(self) -> JsonDict:
        raise NotImplementedError(f"{type(self).__name__} has no _to_params, so its config is not known.")


def _as_config(value: Any) -> Any:
    if isinstance(value, FromParams):
        return value.to_params().params
    if isinstance(value, Mapping):
        return {key: _as_config(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return list(map(_as_config, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else value
