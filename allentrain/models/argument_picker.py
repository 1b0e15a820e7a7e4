"""Which of a batch's fields a backbone or a head is given."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

from torch import nn

from allentrain.common.checks import ConfigurationError, suggest
from allentrain.common.config.signatures import signature_of

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class ArgumentPicker:
    """Picks a module's arguments. For `x` it takes the field that is mapped to it, else `NAME_x`, else `x`."""

    def __init__(self, name: str, module: nn.Module, mapping: Mapping[str, str], allowed: set[str] | None) -> None:
        self._name = name
        self._mapping = mapping
        parameters = signature_of(module.forward).parameters.values()
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
        named = [parameter for parameter in parameters if parameter.kind not in _VARIADIC]
        self._required = [parameter.name for parameter in named if parameter.default is parameter.empty]
        if allowed is None and not takes_any:
            allowed = {parameter.name for parameter in named}
        self._allowed = allowed
        for argument in mapping.values():
            if self._allowed is not None and argument not in self._allowed:
                hint = suggest(argument, self._allowed, "arguments")
                raise ConfigurationError(f"arg_name_mapping.{name} maps a field to {argument!r}.\n{hint}")

    def sources(self, fields: Collection[str]) -> dict[str, str]:
        """The field for each argument."""
        free = [field for field in fields if field not in self._mapping]
        prefix = f"{self._name}_"
        sources = {field: field for field in free}
        sources |= {field.removeprefix(prefix): field for field in free if field.startswith(prefix)}
        sources |= {argument: field for field, argument in self._mapping.items() if field in fields}
        return {key: field for key, field in sources.items() if self._allowed is None or key in self._allowed}

    def arguments(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        sources = self.sources(fields)
        if missing := [key for key in self._required if key not in sources]:
            raise ConfigurationError(
                f"{self._name} needs {missing[0]!r}, but there are only {', '.join(fields)}. "
                f'Map one to it, as in arg_name_mapping: {{"{self._name}": {{"FIELD": "{missing[0]}"}}}}.'
            )
        return {key: fields[field] for key, field in sources.items()}
