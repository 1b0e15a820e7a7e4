"""Lets a module's input size follow from the module before it."""

from collections.abc import Callable, Container
from typing import Any

from allentrain.common.checks import ConfigurationError

SIZE_KEYS = ("input_size", "input_dim", "embedding_dim")
"""The first of these that a constructor has is its input size."""

INPUT_SIZE = "input size"
"""The name under which an `InputSize` is among the extras. No argument can have it."""


def size_key(keys: Container[str]) -> str | None:
    return next(filter(keys.__contains__, SIZE_KEYS), None)


class After:
    """Says what a constructor's argument reads: `encoder: Annotated[Seq2SeqEncoder, After("embedder")]`.

    Its input size is the output size of the first of the named arguments that is given, or what `combine` makes of
    the sizes of all that are. An argument that is a number is a size itself. With no names, it reads the owner's input.
    """

    def __init__(self, *names: str, combine: Callable[..., int] = lambda first, *_: first) -> None:
        self.names = names
        self.combine = combine


class InputSize:
    """Is worked out only when it is needed, as that builds the modules before."""

    def __init__(self, sources: Callable[[], dict[str, Any]], combine: Callable[..., int] = lambda size: size) -> None:
        self._sources = sources
        self._combine = combine
        self._stated: dict[str, int] = {}

    def value(self) -> int | None:
        sizes = list(map(_output_size, self._present().values()))
        return None if not sizes or None in sizes else self._combine(*sizes)

    def _present(self) -> dict[str, Any]:
        return {name: source for name, source in self._sources().items() if source is not None}

    def expect(self, path: str, stated: int) -> None:
        self._stated[path] = stated

    def check(self) -> None:
        """Compares the sizes that the config states, once all that they follow from is built."""
        for path, stated in self._stated.items():
            right = self.value()
            if right not in (None, stated):
                source = next(iter(self._present()))
                raise ConfigurationError(
                    f"{path} is {stated}, but it must be {right} to follow {source}. You can leave it out.", path=path
                )


def _output_size(source: Any) -> int | None:
    if isinstance(source, int):
        return source
    return source.get_output_dim() if hasattr(source, "get_output_dim") else None
