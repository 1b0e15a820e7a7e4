"""Ports one Python file. Every local name stays as it was, so most of the code need not change."""

from collections import defaultdict
from collections.abc import Sequence
from posixpath import commonpath
from typing import Any, NamedTuple

import libcst as cst
import libcst.matchers as m
from libcst.helpers import get_full_name_for_node
from libcst.metadata import PositionProvider, QualifiedNameProvider, QualifiedNameSource

from allentrain.common.config.omitted_features import why_left_out
from allentrain.migration import names
from allentrain.migration.finding import Note
from allentrain.migration.review import Review

# An import with no uses can only be meant to register components. Ours need none, so any package of ours will do.
_EVERYTHING = "allentrain.experiments"


class Use(NamedTuple):
    """An expression such as `util.masked_softmax`, which reaches into one of AllenNLP's modules by the name `root`."""

    node: cst.Attribute
    root: str
    old_path: str
    new_path: str | None

    @property
    def home(self) -> str:
        return (self.new_path or "").rpartition(".")[0]


def port_source(source: bytes) -> tuple[bytes, list[Note]]:
    try:
        wrapper = cst.MetadataWrapper(cst.parse_module(source))
    except (cst.ParserSyntaxError, SyntaxError, UnicodeError) as error:
        return source, [(getattr(error, "raw_line", 1), "This file cannot be parsed, so it is left as it was.")]
    survey = _Survey()
    wrapper.visit(survey)
    review = Review()
    wrapper.visit(review)
    porter = _Porter(survey.uses, survey.whole_imports)
    ported = wrapper.visit(porter)
    return ported.bytes, porter.notes + review.notes


class _Survey(cst.CSTVisitor):
    METADATA_DEPENDENCIES = (QualifiedNameProvider,)

    def __init__(self) -> None:
        self.uses: list[Use] = []
        self.whole_imports: list[str] = []

    def visit_Import(self, node: cst.Import) -> bool:
        self.whole_imports += [alias.evaluated_name for alias in node.names if alias.asname is None]
        return False

    def visit_ImportFrom(self, node: cst.ImportFrom) -> bool:
        return False

    def visit_Attribute(self, node: cst.Attribute) -> bool:
        root: Any = node
        while isinstance(root, cst.Attribute):
            root = root.value
        if not isinstance(root, cst.Name):
            return True
        for qualified in self.get_metadata(QualifiedNameProvider, node, ()):
            *modules, _ = qualified.name.split(".")
            is_imported = qualified.source is QualifiedNameSource.IMPORT
            if is_imported and names.is_old(qualified.name) and all(map(_may_be_module, modules)):
                self.uses.append(Use(node, root.value, qualified.name, names.new_path(qualified.name)))
                return False
        return True


def _may_be_module(name: str) -> bool:
    return name.islower() and not name.startswith("__")


class _Porter(cst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, uses: list[Use], whole_imports: list[str]) -> None:
        self.notes: list[Note] = []
        self._whole_imports = list(filter(names.is_old, whole_imports))
        self._by_node = {use.node: use for use in uses}
        self._by_root: dict[str, list[Use]] = defaultdict(list)
        for use in uses:
            self._by_root[use.root].append(use)
        # A module's local name goes to the module of ours that has the most of what it is used for.
        self._bound = {
            root: names.best_module(own[0].old_path.rpartition(".")[0], [use.new_path for use in own if use.new_path])
            for root, own in self._by_root.items()
            if not names.is_old(root)
        }

    def _note(self, node: cst.CSTNode, old_path: str) -> None:
        line = self.get_metadata(PositionProvider, node).start.line
        self.notes.append((line, f"{old_path} cannot be ported. {names.why_missing(old_path)}"))

    def _is_in_reach(self, use: Use) -> bool:
        module = names.public_modules().get(self._bound.get(use.root) or "")
        return hasattr(module, (use.new_path or "").rpartition(".")[2])

    def leave_Attribute(self, original_node: cst.Attribute, updated_node: cst.Attribute) -> cst.BaseExpression:
        if (use := self._by_node.get(original_node)) is None:
            return updated_node
        if use.new_path is None:
            self._note(original_node, use.old_path)
            return updated_node
        path = f"{use.root}.{use.new_path.rpartition('.')[2]}" if self._is_in_reach(use) else use.new_path
        return cst.parse_expression(path).with_changes(lpar=updated_node.lpar, rpar=updated_node.rpar)

    def _further_imports(self, root: str) -> list[str]:
        uses = self._by_root.get(root, ())
        return [f"import {use.home}" for use in uses if use.new_path and not self._is_in_reach(use)]

    def leave_Import(self, original_node: cst.Import, updated_node: cst.Import) -> Any:
        if not any(names.is_old(alias.evaluated_name) for alias in original_node.names):
            return updated_node
        return _statements([line for alias in original_node.names for line in self._port_module(alias)], updated_node)

    def _port_module(self, alias: cst.ImportAlias) -> list[str]:
        old, local = alias.evaluated_name, alias.evaluated_alias
        unchanged = [f"import {old}" + (f" as {local}" if local else "")]
        if not names.is_old(old):
            return unchanged
        if local is None:
            uses = [use for use in self._by_root.get(old.partition(".")[0], ()) if self._is_nearest(old, use)]
            lines = [f"import {use.home}" if use.new_path else unchanged[0] for use in uses]
        else:
            module = self._bound.get(local) or names.best_module(old, [])
            lines = [f"import {module} as {local}", *self._further_imports(local)] if module else unchanged
        if lines == unchanged or (not lines and why_left_out(old)):
            self._note(alias, old)
            return unchanged
        return lines or [f"import {_EVERYTHING}"]

    def _is_nearest(self, module: str, use: Use) -> bool:
        shared = {
            imported: len(commonpath([imported.replace(".", "/"), use.old_path.replace(".", "/")]))
            for imported in self._whole_imports
        }
        return shared[module] == max(shared.values())

    def leave_ImportFrom(self, original_node: cst.ImportFrom, updated_node: cst.ImportFrom) -> Any:
        old = "" if original_node.relative else get_full_name_for_node(original_node.module or "") or ""
        if not names.is_old(old):
            return updated_node
        if isinstance(original_node.names, cst.ImportStar):
            if (module := names.best_module(old, [])) is None:
                self._note(original_node, f"{old}.*")
            return updated_node.with_changes(module=cst.parse_expression(module or old))
        groups: dict[str, list[tuple[cst.ImportAlias, str]]] = defaultdict(list)
        further = []
        for alias in original_node.names:
            path = f"{old}.{alias.evaluated_name}"
            local = alias.evaluated_alias or alias.evaluated_name
            new = self._bound[local] if local in self._bound else names.new_path(path) or names.best_module(path, [])
            if new is None:
                self._note(alias, path)
            module, _, name = (new or path).rpartition(".")
            groups[module].append((alias, name if name == local and not alias.asname else f"{name} as {local}"))
            further += self._further_imports(local)
        if len(groups) == 1 and not further:
            [(module, members)] = groups.items()
            aliases = [alias if text == _text(alias) else _alias(text, alias) for alias, text in members]
            return updated_node.with_changes(module=cst.parse_expression(module), names=aliases)
        lines = [self._import_from(module, members, original_node) for module, members in groups.items()]
        return _statements(lines + further, updated_node)

    def _import_from(self, module: str, members: list[tuple[cst.ImportAlias, str]], original: Any) -> str:
        """One of the statements that an import is split into. Each comment stays with the name that it was by."""
        if original.lpar is None:
            return f"from {module} import {', '.join(text for _, text in members)}"
        comments: dict[cst.ImportAlias, list[str]] = defaultdict(list)
        for comment in m.findall(original, m.Comment()):
            line = self.get_metadata(PositionProvider, comment).start.line
            after = (name for name in original.names if self.get_metadata(PositionProvider, name).start.line >= line)
            comments[next(after, original.names[-1])].append(f"  {cst.ensure_type(comment, cst.Comment).value}")
        rows = "".join(f"    {text},{''.join(comments[alias])}\n" for alias, text in members)
        return f"from {module} import (\n{rows})"

    def leave_SimpleStatementLine(
        self, original_node: cst.SimpleStatementLine, updated_node: cst.SimpleStatementLine
    ) -> Any:
        if len(original_node.body) > 1 or len(updated_node.body) == 1:
            return updated_node
        first, *others = updated_node.body
        return cst.FlattenSentinel(
            [updated_node.with_changes(body=[first]), *(cst.SimpleStatementLine([other]) for other in others)]
        )


def _text(alias: cst.ImportAlias) -> str:
    return alias.evaluated_name + (f" as {alias.evaluated_alias}" if alias.asname else "")


def _alias(text: str, original: cst.ImportAlias) -> cst.ImportAlias:
    name, *local = text.split(" as ")
    return original.with_changes(name=cst.Name(name), asname=cst.AsName(cst.Name(local[0])) if local else None)


def _statements(lines: Sequence[str], original: Any) -> cst.FlattenSentinel[Any]:
    parsed = [
        cst.ensure_type(cst.parse_statement(line), cst.SimpleStatementLine).body[0] for line in dict.fromkeys(lines)
    ]
    return cst.FlattenSentinel([*parsed[:-1], parsed[-1].with_changes(semicolon=original.semicolon)])
