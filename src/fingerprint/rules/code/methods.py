"""Bound methods, and callables that have no bytecode."""

from __future__ import annotations

import types
from typing import Any

from ...bytecode.summary import summarise
from ...hashing import kinds
from ...hashing.node import Node, labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ...origins.libraries import compiled_file, global_name, library_of_module
from ..files import File
from .attributes import narrowed, project_function
from .hooks import package_state


@rule(types.MethodType)
def method(value: types.MethodType, scope: Scope) -> Any:
    owner, inner = value.__self__, value.__func__
    if found := project_function(inner):
        owner = narrowed(owner, summarise(found.__code__).first, as_self=True)
    return labelled(kinds.METHOD, {"": inner, "self": owner})


@rule(types.BuiltinFunctionType, types.MethodWrapperType)
def builtin(value: Any, scope: Scope) -> Node:
    owner = value.__self__
    module = getattr(value, "__module__", None)
    # pybind11 binds each function to a capsule.
    capsule = type(owner).__name__.startswith(("PyCapsule", "pybind11_detail_function_record"))
    if owner is None or capsule or isinstance(owner, types.ModuleType):
        if module is None and not capsule:  # a static method, or one of torch's functions
            module = getattr(owner, "__name__", "builtins")
        return compiled(module, value.__name__ if capsule else value.__qualname__)
    return labelled("builtin method", {"": owner}, data=value.__name__, name=value.__name__)


def compiled(module: Any, name: str) -> Node:
    """Code that has no bytecode: by its library, or else by the bytes of its file."""
    library = library_of_module(module)
    source = {"library": library} if library else {"file": File(compiled_file(module))}
    state = package_state(module) if library else {}
    name = global_name(module, name, library)
    return labelled(kinds.COMPILED, {**source, **state}, data=name, name=name)


@rule("cython_function_or_method")
def cython_function(value: Any, scope: Scope) -> Node:
    if "<" in value.__qualname__:
        compiled_file(None)  # raises: its closure cannot be read
    return compiled(value.__module__, value.__qualname__)


@rule(
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
    types.GetSetDescriptorType,
    types.MemberDescriptorType,
)
def descriptor(value: Any, scope: Scope) -> Node:
    return labelled("descriptor", {"class": value.__objclass__}, data=value.__name__)
