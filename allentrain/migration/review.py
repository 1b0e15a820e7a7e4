"""Finds Python code whose imports can be ported, but which would then fail or do something else."""

import re
from collections.abc import Sequence
from typing import Any

import libcst as cst
import libcst.matchers as m
from libcst.metadata import PositionProvider, QualifiedNameProvider

from allentrain.common.config.signatures import constructor_keys, signature_of
from allentrain.migration import names
from allentrain.migration.finding import Note

_SUPER_INIT = m.Attribute(m.Call(m.Name("super")), m.Name("__init__"))
_OVERRIDES = m.Decorator(m.Name("overrides") | m.Name("override"))


class Review(cst.CSTVisitor):
    """It looks at what has been ported too, so that a second run lists what is still to do."""

    METADATA_DEPENDENCIES = (PositionProvider, QualifiedNameProvider)

    def __init__(self) -> None:
        self.notes: list[Note] = []
        self._bases: list[Any] = []

    def _note(self, node: cst.CSTNode, message: str) -> None:
        self.notes.append((self.get_metadata(PositionProvider, node).start.line, message))

    def _counterpart(self, node: cst.CSTNode) -> Any:
        for qualified in self.get_metadata(QualifiedNameProvider, node, ()):
            *modules, _ = qualified.name.split(".")
            is_known = names.is_old(qualified.name) or qualified.name.startswith("allentrain.")
            if is_known and all(map(str.islower, modules)) and (path := names.new_path(qualified.name)):
                return names.find(path.rpartition(".")[2])
        return None

    def visit_ClassDef(self, node: cst.ClassDef) -> None:
        base = self._counterpart(node.bases[0].value) if len(node.bases) == 1 else None
        self._bases.append(base)
        if not isinstance(base, type):
            return
        for method in node.body.body:
            if isinstance(method, cst.FunctionDef):
                self._review_method(method, base)

    def leave_ClassDef(self, original_node: cst.ClassDef) -> None:
        self._bases.pop()

    def _review_method(self, method: cst.FunctionDef, base: Any) -> None:
        name = method.name.value
        claims_override = any(m.matches(decorator, _OVERRIDES) for decorator in method.decorators)
        if name in getattr(base, "closed_methods", ()):
            self._note(method.name, f"{name} cannot be overridden. {base.closed_methods[name]}")
        elif (new_name := names.OLD_METHODS.get(name)) and hasattr(base, new_name):
            self._note(method.name, f"If this overrides {name}, rename it to {new_name}.")
        elif claims_override and not hasattr(base, name):
            self._note(method.name, f"{base.__name__} has no {name} to override.")

    def visit_Call(self, node: cst.Call) -> None:
        callee = self._bases[-1] if self._bases and m.matches(node.func, _SUPER_INIT) else self._counterpart(node.func)
        if callable(callee):
            self._review_arguments(node.args, callee)

    def _review_arguments(self, arguments: Sequence[cst.Arg], callee: Any) -> None:
        if callee.__name__.startswith("dist_reduce"):
            self._note(arguments[0], "This works on one process only. Declare the metric's state with add_state.")
        parameters = constructor_keys(callee) if isinstance(callee, type) else signature_of(callee).parameters
        for number, argument in enumerate(arguments):
            key = argument.keyword.value if argument.keyword else None
            if not number and not key and m.matches(argument.value, m.Name("lazy")):
                key = "lazy"  # It was the readers' first argument.
            if key and key not in parameters and (isinstance(callee, type) or "kwargs" not in parameters):
                self._note(argument, f"{callee.__name__} takes no {key}. {names.OLD_KEYS.get(key, '')}".strip())

    def visit_SimpleString(self, node: cst.SimpleString) -> None:
        if re.fullmatch(r"\w+(\.\w+)+", node.raw_value) and names.is_old(node.raw_value):
            path = names.new_path(node.raw_value)
            self._note(node, f"This string names a part of AllenNLP.{f' Here it is {path}.' if path else ''}")
