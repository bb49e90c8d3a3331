"""A library's Python functions: by name, and by what their caller gave them."""

from __future__ import annotations

import types
from typing import Any

from ...bytecode.summary import summarise
from ...bytecode.usage import WHOLE
from ...hashing import kinds
from ...hashing.node import IfReadable, Node, labelled
from ...origins.libraries import Library, exported, global_name, library_of_module
from ..reading import ABSENT
from .attributes import narrowed
from .closures import code_node, contents, defaults, own_attributes
from .hooks import package_state, stands_for

_DISPATCH = (".register", ".dispatch", ".registry", "._clear_cache", ".__wrapped__")


def library_function(function: types.FunctionType, library: Library) -> Any:
    module = function.__globals__["__name__"]
    if (wrapped := stands_for(function, module)) is not None:
        return wrapped
    name = global_name(module, function.__code__.co_qualname, library)
    if module == "functools" and "registry" in function.__dict__:
        return _single_dispatch(function, name, library)
    if _is_exported(function):
        # What a library exports is its own affair, so a handle in it is no reason to refuse.
        held = _held(function, narrow=False, made_for_caller=False)
        held = {label: IfReadable(part) for label, part in held.items()}
    else:
        is_nested = "<" in function.__code__.co_qualname
        held = _held(function, narrow=not library.standard, made_for_caller=is_nested)
    parts = {"library": library, **held, **package_state(module)}
    return labelled(kinds.LIBRARY_FUNCTION, parts, data=(name, function.__name__), name=name)


def _single_dispatch(function: types.FunctionType, name: str, library: Library) -> Node:
    """Its closure is a cache."""
    parts = {"library": library, "registry": dict(function.__dict__["registry"])}
    added = own_attributes(function)
    parts.update((label, part) for label, part in added.items() if label not in _DISPATCH)
    return labelled(kinds.LIBRARY_FUNCTION, parts, data="functools.singledispatch", name=name)


def _is_exported(function: types.FunctionType) -> bool:
    if library_of_module(function.__module__) is None:
        return False
    found = exported(function.__module__, function.__qualname__)
    if found is not function and type(found) is types.FunctionType:  # a stand-in, such as ours
        found = stands_for(found, found.__globals__.get("__name__", ""))
    return found is function


def _held(function: types.FunctionType, narrow: bool, made_for_caller: bool) -> dict[str, Any]:
    code, namespace = function.__code__, function.__globals__

    def captured(name: str, value: Any) -> Any:
        if not narrow or callable(value) or issubclass(type(value), types.ModuleType):
            return value
        # Such as a trainer's settings, of which its lambda reads one.
        return narrowed(value, summarise(code).variables.get(name, WHOLE), as_self=True)

    parts: dict[str, Any] = {}
    is_generated = code.co_filename.startswith("<string")
    if is_generated or "<" in code.co_qualname:
        # Lambdas and generated functions share a name, and a closure sets nested ones' defaults.
        parts["code"] = code_node(code, summarise(code))
        for name, default in defaults(function):
            parts[f"default of {name}"] = captured(name, default)
    if is_generated:
        for name in sorted(summarise(code).globals.keys() & namespace.keys()):
            parts[name] = IfReadable(namespace[name])
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        value = contents(cell)
        parts[name] = None if value is ABSENT else captured(name, value)
    if made_for_caller:  # who may have added to it
        parts.update(own_attributes(function))
    elif "__wrapped__" in function.__dict__:
        parts[".__wrapped__"] = function.__dict__["__wrapped__"]
    return parts
