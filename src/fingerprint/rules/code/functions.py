"""Python functions and code objects."""

from __future__ import annotations

import builtins
import inspect
import sys
import types
from collections.abc import Hashable, Iterator
from typing import Any

from ...bytecode.summary import Summary, summarise
from ...bytecode.usage import WHOLE
from ...hashing import kinds
from ...hashing.node import Deferred, Hidden, IfReadable, Node, labelled
from ...hashing.reflection import QUERIES
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ...origins.libraries import (
    library_of_namespace,
    namespace_of,
)
from ..reading import ABSENT
from .annotations import annotations_of
from .attributes import is_our_wrapper, narrowed
from .closures import cells, code_node, contents, defaults, own_attributes
from .imports import imported
from .library_functions import library_function
from .marimo import summary_without_cell, without_cell
from .modules import variable, whole_namespace
from .patches import patches_in_package
from .queries import named_elsewhere, named_in_code

_REFLECTIVE = frozenset(map(id, (eval, exec, globals, locals)))
_SHELLS = ("IPython", "ipykernel")
_BUILTINS = frozenset(name for name, value in vars(builtins).items() if callable(value))


def _module_name(obj: Any) -> str:
    return "__main__" if obj.__module__ == "__mp_main__" else str(obj.__module__)


def _docstrings(obj: Any) -> Any:
    nested = summarise(obj.__code__).docs if type(obj) is types.FunctionType else ()
    own = inspect.cleandoc(obj.__doc__) if type(obj.__doc__) is str else obj.__doc__
    return (own, *nested) if nested else own


# What a function or a class leaves out, until code asks for it.
DESCRIPTION: Hidden = {
    "__doc__": _docstrings,
    "__annotations__": lambda obj: IfReadable(Deferred(annotations_of, obj)),
    "__qualname__": lambda obj: obj.__qualname__,
    "__module__": _module_name,
    "__source__": lambda obj: IfReadable(Deferred(_source, obj)),
}


def description(obj: Any, name_in_key: str) -> Hidden:
    """`DESCRIPTION`, and the full name if the key holds only part of it."""
    if name_in_key == obj.__name__:
        return DESCRIPTION
    return {**DESCRIPTION, "__name__": lambda obj: obj.__name__}


def _source(obj: Any, detail: None, scope: Scope) -> Any:
    return inspect.getsource(obj)


@rule(types.CodeType)
def code_object(code: types.CodeType, scope: Scope) -> Node:
    parts = {"name": code.co_name, "": code_node(code, summarise(code))}
    return labelled("code object", parts, public=frozenset({"name"}))


@rule(types.FunctionType)
def function(value: types.FunctionType, scope: Scope) -> Any:
    library = library_of_namespace(value.__globals__)
    if library is None:
        return _project_function(value, scope)
    if is_our_wrapper(value):
        return value.__dict__["__stands_for__"]()
    return library_function(value, library)


def _project_function(value: types.FunctionType, scope: Scope) -> Node:
    code, namespace = value.__code__, value.__globals__
    summary = summarise(code)
    held: list[Any] = []
    # A label enters the key and a name is shown, for parts whose names must not count.
    own_code = code_node(code, summary_without_cell(code, namespace))
    parts = [("", "", own_code), *_captured(value, summary, scope, held)]
    own_name = without_cell(value.__name__, namespace)
    mentions, hides = summary.mentions, description(value, own_name)
    if summary.sees_globals or not _REFLECTIVE.isdisjoint(map(id, held)):
        parts.append(("globals()", "globals()", Deferred(whole_namespace, namespace)))
    elif summary.queries:
        visible = _without_ignored(namespace, scope)
        named = named_in_code(visible, summary, held)
        parts += [(f"@{name}", name, IfReadable(visible[name])) for name in named]
        if summary.computed_queries and (others := named_elsewhere(visible, summary, set(named))):
            mentions, hides = mentions | {QUERIES}, {**hides, **others}
    if summary.imports or summary.imports_by_name:
        parts += [("import", name, part) for name, part in imported(namespace, summary, scope)]
    if value.__dict__:
        parts += [(label, label, part) for label, part in own_attributes(value).items()]
    if mentions and held:
        parts += [(label, label, part) for label, part in _patches_within_reach(summary, held)]
    if code.co_name == "__repr__":  # each dataclass has one that reads it
        mentions -= {"__qualname__"}
    labels, names, values = zip(*parts, strict=True)
    return Node(
        kinds.FUNCTION,
        values,
        labels=list(labels),
        names=list(names),
        data=own_name,
        name=value.__name__,
        mentions=mentions,
        hides=hides,
        openings=summary.openings,
        only_used=summary.only_used,
        strings=summary.strings,
    )


def _captured(
    value: types.FunctionType, summary: Summary, scope: Scope, held: list[Any]
) -> Iterator[tuple[str, str, Any]]:
    """Defaults, the closure and globals, each by the attributes that the code reads.

    The objects themselves are added to `held`.
    """
    namespace, ignored = value.__globals__, scope.ignored
    for name, default in defaults(value):
        held.append(default)
        if (id(value), name) not in ignored:
            label = f"default of {name}"
            yield label, label, narrowed(default, summary.variables.get(name, WHOLE))
    for name, cell in cells(value, summary):
        if id(cell) in ignored:
            yield "closure", name, Node(kinds.IGNORED)
        elif (found := contents(cell)) is ABSENT:
            yield "closure", name, Node(kinds.ABSENT)
        else:
            held.append(found)
            yield "closure", name, narrowed(found, summary.variables[name])
    for name, paths in summary.globals.items():
        if (id(namespace), name) in ignored:
            continue
        source = namespace if name in namespace else _builtins(value)
        found = source.get(name, ABSENT)
        if found is ABSENT or (name in _BUILTINS and _is_the_builtin(name, found)):
            continue
        held.append(found)
        yield without_cell(name, namespace), name, variable(source, name, paths)


def _without_ignored(namespace: dict[str, Any], scope: Scope) -> dict[str, Any]:
    variables = list(namespace.items())
    return {name: found for name, found in variables if (id(namespace), name) not in scope.ignored}


def _patches_within_reach(summary: Summary, held: list[Any]) -> list[tuple[str, Any]]:
    """Patched methods of what the code gets from a library, as in `pd.read_csv(f).top()`."""
    found: dict[str, Any] = {}
    for namespace in map(_namespace_behind, held):
        if namespace and library_of_namespace(namespace):
            package = sys.modules.get(namespace["__name__"].partition(".")[0])
            if issubclass(type(package), types.ModuleType):
                found |= patches_in_package(package, summary.mentions)  # type: ignore[arg-type]
    # A class that the code names brings its patches with it.
    labels = [label for label in sorted(found) if label.partition(".")[0] not in summary.names]
    return [(label, found[label]) for label in labels]


def _namespace_behind(value: Any) -> dict[str, Any] | None:
    if type(value) is types.FunctionType:
        return value.__globals__
    return namespace_of(value) if issubclass(type(value), types.ModuleType) else None


def _builtins(value: Any) -> dict[str, Any]:
    found: dict[str, Any] = value.__builtins__
    return found


def binding(value: types.FunctionType, name: str) -> Hashable | None:
    """What identifies a variable that a function captures, for `Ignoring`."""
    summary = summarise(value.__code__)
    for found, cell in cells(value, summary):
        if found == name:
            return id(cell)
    if name in summary.globals or name in summary.names & value.__globals__.keys():
        return id(value.__globals__), name
    return None


def _is_the_builtin(name: str, value: Any) -> bool:
    """Also true for what a notebook puts in the place of `open` and `input`."""
    if type(value) is types.BuiltinFunctionType or issubclass(type(value), type):
        return value is vars(builtins).get(name) and value.__module__ in ("builtins", "io", "_io")
    inner = value.__func__ if type(value) is types.MethodType else value
    is_function = type(inner) is types.FunctionType
    module = inner.__globals__.get("__name__") if is_function else type(inner).__module__
    return str(module).partition(".")[0] in (*_SHELLS, "_sitebuiltins")


@rule(types.CellType)
def cell_object(cell: types.CellType, scope: Scope) -> Node:
    held = contents(cell)
    return Node("cell", [] if held is ABSENT else [held])
