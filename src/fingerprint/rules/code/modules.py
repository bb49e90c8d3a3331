"""Modules: those that code holds, and those that it imports as it runs."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Iterator, Mapping
from typing import Any

from ...hashing.errors import UnhashableError
from ...hashing.node import Deferred, IfReadable, Node, attributes, record
from ...hashing.pins import has_stand_in
from ...hashing.registry import PLAIN, rule
from ...hashing.walk import Scope
from ..files import File
from .attributes import grouped, narrowed, project_function, view
from .libraries import (
    Library,
    global_name,
    library_of_class,
    library_of_namespace,
    locate,
    namespace_of,
)
from .summary import BodyImport, Summary
from .usage import WHOLE, Paths

_BOOKKEEPING = frozenset(
    "__name__ __doc__ __file__ __cached__ __loader__ __spec__ __package__ __path__ __builtins__ "
    "__annotations__ __annotate__ __conditional_annotations__ __warningregistry__".split()
)
_NOTEBOOK = frozenset("In Out _ __ ___ _dh _ih _oh exit quit get_ipython open __session__".split())
_IMPORTS_BY_NAME = frozenset({"import_module", "__import__", "modules"})


@rule(types.ModuleType)
def module(value: types.ModuleType, scope: Scope) -> Any:
    namespace = namespace_of(value)
    if library := library_of_namespace(namespace):
        return _library_module(namespace["__name__"], library)
    file = str(namespace.get("__file__"))
    if file.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES)):
        return record("compiled", {"file": File(file)})
    if type(value) is types.ModuleType:
        return Deferred(whole_namespace, namespace)
    return record("module", {"class": type(value), "": Deferred(whole_namespace, namespace)})


def _library_module(name: str, library: Library) -> Node:
    name = global_name(name, "", library).rstrip(".")
    return record("library module", {"library": library}, data=name, name=name)


def whole_namespace(namespace: dict[str, Any], detail: None, scope: Scope) -> Node:
    notebook = "get_ipython" in namespace
    state = {
        name: value
        for name, value in list(namespace.items())
        if name not in _BOOKKEEPING
        and (id(namespace), name) not in scope.ignored
        and not (notebook and _is_history(name))
        and name not in ("__builtin__", "@py_builtins", "@pytest_ar")
    }
    return record("module", attributes(state))


def _is_history(name: str) -> bool:
    return name in _NOTEBOOK or (name.startswith("_") and not name.lstrip("_i").strip("0123456789"))


@view.register(types.ModuleType)
def module_view(value: types.ModuleType, detail: tuple[Paths, bool], scope: Scope) -> Any:
    """A module, by the attributes that are read from it."""
    namespace, paths = namespace_of(value), detail[0]
    if has_stand_in(value):
        return value
    if library := library_of_namespace(namespace):
        parts = dict(_set_by_project(namespace, paths, library))
        return record("view", {"": value, **parts}) if parts else value
    groups = grouped(paths)
    hooked = type(value) is not types.ModuleType or "__getattr__" in namespace
    missing = groups.keys() - namespace.keys()
    if () in paths or missing & {"__dict__", "__class__"} or (hooked and missing):
        return value
    parts = {
        f".{name}": variable(namespace, name, rest) if name in namespace else Node("absent")
        for name, rest in groups.items()
        if (id(namespace), name) not in scope.ignored
    }
    return record("view", parts)


def variable(namespace: Mapping[str, Any], name: str, paths: Paths) -> Any:
    value = namespace[name]
    if name == "__name__" and value == "__mp_main__":  # the main script, in a spawned process
        return "__main__"
    return narrowed(value, paths)


def _set_by_project(
    namespace: Mapping[str, Any], paths: Paths, library: Library
) -> Iterator[tuple[str, Any]]:
    """What code reads from a library's module that the library's version does not settle.

    Only values that no lazy import can bring: settings, and project code patched in.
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
                yield from ((f".{name}{k}", v) for k, v in _set_by_project(inner, rest, other))
        elif value is not None and type(value) in PLAIN:
            yield f".{name}", IfReadable(value)
        elif project_function(value) or (isinstance(value, type) and not library_of_class(value)):
            yield f".{name}", value


def imported(namespace: dict[str, Any], summary: Summary) -> Iterator[tuple[str, Any]]:
    """A part for each module that a function imports in its body."""
    imports = list(summary.imports)
    if summary.names & _IMPORTS_BY_NAME:
        imports += _named_in_strings(namespace, summary)
    found = []
    for statement in imports:  # all are imported before any is read: they add to each other
        name = "." * statement.level + statement.module
        if statement.level:
            name = importlib.util.resolve_name(name, _package(namespace))
        found.append((name, statement, _load(name, statement, summary)))
    for name, statement, value in found:
        label = f"import {name}" if not statement.names else name
        yield label, value if type(value) is Node else narrowed(value, statement.paths)


def _package(namespace: Mapping[str, Any]) -> str:
    name = str(namespace.get("__name__"))
    default = name if "__path__" in namespace else name.rpartition(".")[0]
    return namespace.get("__package__") or default


def _load(name: str, statement: BodyImport, summary: Summary) -> Any:
    deepest = f"{name}.{statement.names[0]}" if len(statement.names) == 1 else name
    exists, library = locate(deepest)
    if not exists:
        exists, library = locate(name)
    if library:
        return _library_module(name, library)
    if not exists:
        if "path" in summary.names and summary.names & {"insert", "append", "extend"}:
            if "sys" in summary.globals or any(i.module == "sys" for i in summary.imports):
                raise UnhashableError(
                    f"it imports {name} after changing sys.path, so {name} cannot be found and "
                    "read; change sys.path outside the function"
                )
        return Node("absent")
    try:
        return __import__(name, fromlist=statement.names)
    except ImportError:  # the function meets the same error
        return Node("absent")
    except (Exception, SystemExit) as error:
        raise UnhashableError(f"importing {name} to read it failed ({error!r})") from error


def _named_in_strings(namespace: Mapping[str, Any], summary: Summary) -> Iterator[BodyImport]:
    """Modules that `import_module` may be given, as a constant or from a global."""
    texts = set(summary.strings)
    texts.update(v for v in map(namespace.get, summary.globals) if type(v) is str)
    if summary.names.isdisjoint({"import_module", "__import__"}):
        texts &= sys.modules.keys() if "sys" in summary.globals else set()
    for text in sorted(texts):
        name = text.lstrip(".")
        level = len(text) - len(name)
        if all(part.isidentifier() for part in name.split(".")):
            if level and _package(namespace).count(".") >= level - 1 and _package(namespace):
                yield BodyImport(name, level, ("__name__",), WHOLE)
            elif not level and locate(name)[0]:
                yield BodyImport(name, 0, ("__name__",), WHOLE)
