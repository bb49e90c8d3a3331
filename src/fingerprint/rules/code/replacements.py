"""Whether a name in a library's module still holds what the library put there."""

from __future__ import annotations

import ast
import functools
import sys
import types
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from ...origins.libraries import (
    OURSELVES,
    Library,
    library_of_module,
    library_of_namespace,
    namespace_of,
)
from ...tables import Recent
from ..reading import instance_dict
from .patches import is_patch, is_projects_class

# By module, name and the id of the value, which is kept with its verdict.
_verdicts = Recent[tuple[str, str, int], tuple[Any, bool]](1024)


def is_replaced(module: str, name: str, value: Any, library: Library) -> bool:
    if is_patch(value) or is_projects_class(type(value)):
        return True
    if not callable(value):
        return False
    is_partial = type(value) is functools.partial
    own_name, origin = _identity(value.func if is_partial else value)
    if origin is OURSELVES:
        return False
    is_at_home = origin is None or origin.standard or origin == library
    if not is_partial and (own_name is None or (own_name == name and is_at_home)):
        return False
    # Libraries have aliases and partials of their own, and their keys must not depend on those.
    key = (module, name, id(value))
    known = _verdicts.get(key)
    if known is None:
        is_foreign = is_partial or (library.standard and not is_at_home)
        known = _verdicts.set(key, (value, _differs_from_source(module, name, value, is_foreign)))
    return known[1]


def _identity(value: Any) -> tuple[Any, Library | None]:
    """A function's own name, and the library that its code is from."""
    if type(value) is types.FunctionType:
        return value.__name__, library_of_namespace(value.__globals__)
    if type(value) is types.BuiltinFunctionType:
        return value.__name__, library_of_module(value.__module__)
    name = None if issubclass(type(value), type) else instance_dict(value).get("__name__")
    return name, library_of_module(type(value).__module__)


def _differs_from_source(module: str, name: str, value: Any, is_foreign: bool) -> bool:
    package = module.partition(".")[0]
    namespaces = [
        namespace_of(loaded)
        for loaded_name, loaded in list(sys.modules.items())
        if loaded_name.partition(".")[0] == package and issubclass(type(loaded), types.ModuleType)
    ]
    holders = [space for space in namespaces if space.get(name) is value]
    ways = {way for space in holders for way in _bindings(_source(space), name)}
    if "other" in ways:
        return False
    if is_foreign or "def" in ways:
        return True
    # The package only passed it on, and the module that defines it still has the original.
    others = [space[name] for space in namespaces if space.get(name, value) is not value]
    return _identity(value)[0] != name and any(_identity(other)[0] == name for other in others)


def _bindings(source: bytes, name: str) -> Iterator[str]:
    """How a module binds a global: "def" for a plain function, "other" for all but an import."""
    todo: list[ast.AST] = [_parse(source)] if name.encode() in source else []
    for node in todo:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            if node.name == name:
                yield "other" if node.decorator_list else "def"
        elif isinstance(node, ast.Name):
            if node.id == name and isinstance(node.ctx, ast.Store):
                yield "other"
        elif isinstance(node, ast.alias):
            if node.asname == name != node.name:
                yield "other"
        else:
            todo += ast.iter_child_nodes(node)


def _parse(source: bytes) -> ast.AST:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError):  # edited since it was imported
        return ast.parse("")


def _source(namespace: Mapping[str, Any]) -> bytes:
    file = namespace.get("__file__")
    if type(file) is not str or not file.endswith(".py"):
        return b""
    try:
        with open(file, "rb") as source:
            return source.read()
    except OSError:
        return b""
