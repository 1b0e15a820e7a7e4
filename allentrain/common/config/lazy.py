"""Components whose construction waits for something that the config cannot hold."""

from collections.abc import Callable
from typing import Any

from allentrain.common.config.params import Params


class Lazy[T]:
    """A component that is built when its owner calls `construct` with the missing arguments.

    A constructor argument annotated `Lazy[Model]` has its config checked at once, and built later.
    """

    def __init__(
        self,
        constructor: Callable[..., T],
        params: Params | None = None,
        constructor_extras: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self._constructor = constructor
        self._params = Params({}) if params is None else params
        self._extras = {**(constructor_extras or {}), **kwargs}

    def construct(self, **kwargs: Any) -> T:
        arguments = {**self._extras, **kwargs}
        if hasattr(self._constructor, "from_params"):
            return self._constructor.from_params(self._params.duplicate(), **arguments)
        return self._constructor(**arguments)


class Supplies:
    """Names what an owner passes to `construct`: `Annotated[Lazy[Model], Supplies("vocab")]`.

    With it, a missing key is found when the config is checked. Without it, only when the component is built.
    """

    def __init__(self, *names: str) -> None:
        self.names = frozenset(names)


def built[T](part: Lazy[T] | T, **kwargs: Any) -> T:
    """For arguments that are lazy when they come from a config, and ready-made when they come from Python."""
    return part.construct(**kwargs) if isinstance(part, Lazy) else part
