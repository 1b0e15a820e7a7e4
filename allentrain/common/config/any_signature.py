"""Lets users mark a method `@overrides` whatever its signature, if the method that it overrides is ours.

Each model's `forward` has arguments of its own, and code from AllenNLP has annotations such as `mask: Tensor = None`.
The `overrides` library would refuse both, and has no way for a base class to waive that check. It still checks that
the method exists, and it treats other libraries' classes as before.
"""

import importlib
from typing import Any


def allow_any_signature() -> None:
    decorators: Any = importlib.import_module("overrides.overrides")
    compare = decorators.ensure_signature_is_compatible

    def compare_unless_ours(base_method: Any, *others: Any) -> None:
        if not (getattr(base_method, "__module__", None) or "").startswith("allentrain."):
            compare(base_method, *others)

    decorators.ensure_signature_is_compatible = compare_unless_ours
