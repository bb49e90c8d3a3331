"""Modules: those that code holds, and those that it imports as it runs."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import operator
import types
from collections.abc import Iterator, Mapping
from typing import Any

from ...bytecode.usage import Paths
from ...hashing import kinds
from ...hashing.node import Deferred, IfReadable, Node, attributes, labelled
from ...hashing.pins import has_stand_in
from ...hashing.reflection import VARIABLE_ORDER
from ...hashing.registry import PLAIN, rule
from ...hashing.walk import Scope
from ...origins.libraries import (
    Library,
    global_name,
    library_of_class,
    library_of_namespace,
    namespace_of,
)
from ..files import File
from ..traces import TRACES
from .attributes import assigned, grouped, narrowed, view
from .hooks import package_state
from .patches import patches
from .replacements import is_replaced

_BOOKKEEPING = frozenset(
    "__name__ __doc__ __file__ __cached__ __loader__ __spec__ __package__ __path__ __builtins__ "
    "__annotations__ __annotate__ __conditional_annotations__ __warningregistry__ "
    "__builtin__".split()
)
_NOTEBOOK = frozenset("In Out _ __ ___ _dh _ih _oh exit quit get_ipython open __session__".split())
_HIDDEN = {name: operator.methodcaller("get", name) for name in ("__doc__", "__name__", "__file__")}


@rule(types.ModuleType)
def module(value: types.ModuleType, scope: Scope) -> Any:
    namespace = namespace_of(value)
    if library := library_of_namespace(namespace):
        return library_module(namespace["__name__"], library)
    _wake(value)
    file = str(namespace.get("__file__"))
    if file.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES)):
        return labelled(kinds.COMPILED, {"file": File(file)})
    if type(value) is types.ModuleType:
        return Deferred(whole_namespace, namespace)
    return labelled(kinds.MODULE, {"class": type(value), "": Deferred(whole_namespace, namespace)})


def _wake(value: types.ModuleType) -> None:
    """Run a project's module that `importlib.util.LazyLoader` has put off."""
    if type(value).__module__ == "importlib.util":
        vars(value)


def library_module(name: str, library: Library) -> Node:
    parts = {"library": library, **package_state(name)}
    name = global_name(name, "", library).rstrip(".")
    return labelled(kinds.LIBRARY_MODULE, parts, data=name, name=name)


def whole_namespace(namespace: dict[str, Any], detail: None, scope: Scope) -> Node:
    notebook = "get_ipython" in namespace
    state = {
        name: value
        for name, value in list(namespace.items())
        if name not in _BOOKKEEPING
        and (id(namespace), name) not in scope.ignored
        and not (notebook and _is_history(name))
        and name not in TRACES.module_variables
    }
    hides = {**_HIDDEN, VARIABLE_ORDER: lambda _: list(state)}
    return labelled(kinds.MODULE, attributes(state), hides=hides)


def _is_history(name: str) -> bool:
    return name in _NOTEBOOK or (name.startswith("_") and not name.lstrip("_i").strip("0123456789"))


@view.register(types.ModuleType)
def module_view(value: types.ModuleType, detail: tuple[Paths, bool], scope: Scope) -> Any:
    """A module, by the attributes that are read from it."""
    namespace, paths = namespace_of(value), detail[0]
    if has_stand_in(value):
        return value
    if library := library_of_namespace(namespace):
        parts = dict(set_by_project(namespace, paths, library))
        return labelled(kinds.VIEW, {"": value, **parts}) if parts else value
    _wake(value)
    groups = grouped(paths)
    hooked = type(value) is not types.ModuleType or "__getattr__" in namespace
    missing = groups.keys() - namespace.keys()
    if () in paths or missing & {"__dict__", "__class__"} or (hooked and missing):
        return value
    parts = {
        f".{name}": variable(namespace, name, rest) if name in namespace else Node(kinds.ABSENT)
        for name, rest in groups.items()
        if (id(namespace), name) not in scope.ignored
    }
    return labelled(kinds.VIEW, parts, assigns=assigned(paths))


def variable(namespace: Mapping[str, Any], name: str, paths: Paths) -> Any:
    value = namespace[name]
    if type(value).__name__ == "lazy_import":
        value = value.resolve()
    if name == "__name__" and type(value) is str and value == "__mp_main__":
        return "__main__"  # the main script, in a spawned process
    return narrowed(value, paths)


def set_by_project(
    namespace: Mapping[str, Any], paths: Paths, library: Library
) -> Iterator[tuple[str, Any]]:
    """What code reads from a library's module that the library's version does not settle.

    Only values that no lazy import can bring: settings, and what was patched in.
    """
    for name, rest in grouped(paths).items():
        value = namespace.get(name)
        if namespace["__name__"] == "sys" and name != "argv":
            continue
        if issubclass(type(value), types.ModuleType):
            inner = namespace_of(value)
            other = library_of_namespace(inner)
            if other != library:
                yield f".{name}", narrowed(value, rest)
            else:
                yield from ((f".{name}{k}", v) for k, v in set_by_project(inner, rest, other))
        elif value is not None and type(value) in PLAIN:
            yield f".{name}", IfReadable(value)
        elif _counts(namespace, name, value, library):
            yield f".{name}", value


def _counts(namespace: Mapping[str, Any], name: str, value: Any, library: Library) -> bool:
    if issubclass(type(value), type):
        return library_of_class(value) is None or bool(patches(value)) or has_stand_in(value)
    return has_stand_in(value) or is_replaced(namespace["__name__"], name, value, library)


@rule("builtins.lazy_import")
def lazy_import(value: Any, scope: Scope) -> Any:
    """Since 3.15, what `lazy import` binds until the name is first used."""
    return value.resolve()
