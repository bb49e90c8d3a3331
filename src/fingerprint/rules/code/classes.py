"""Classes: the project's by their members, and libraries' by name."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import types
from collections.abc import Callable
from typing import Any

from ...hashing.node import Deferred, Node, attributes, record
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..state import state_of
from .attributes import project_function
from .functions import DESCRIPTION, compiled
from .libraries import Library, global_name, is_native, library_of_class

_IMMUTABLE = 1 << 8
_BOOKKEEPING = frozenset(
    # The interpreter's.
    "__module__ __qualname__ __doc__ __dict__ __weakref__ __firstlineno__ __static_attributes__ "
    "__annotations__ __annotate__ __annotate_func__ __annotations_cache__ __classdictcell__ "
    # Added by pickling, isinstance() and typing, or lost on the way to a worker.
    "__slotnames__ __slots__ _abc_impl __abstractmethods__ __protocol_attrs__ "
    "__non_callable_proto_members__ __callable_proto_members_only__ _is_protocol "
    "__subclasshook__ __orig_bases__ __parameters__ __type_params__".split()
)
_DECLARES_FIELDS = ("__dataclass_fields__", "__attrs_attrs__", "_fields", "__required_keys__")
_HIDDEN = {**DESCRIPTION, "__subclasses__": type.__subclasses__}


@rule(type)
def class_object(cls: type, scope: Scope) -> Node:
    return describe_class(cls)


def describe_class(cls: type, derived: Callable[[str], bool] = lambda name: False) -> Node:
    """A node for a class. `derived` picks members that its metaclass works out from the rest."""
    if library := library_of_class(cls):
        return _library_class(cls, library)
    if is_native(cls):
        return compiled(cls.__module__, cls.__qualname__)
    members = {
        name: member
        for name, member in list(vars(cls).items())
        if name not in _BOOKKEEPING and not derived(name)
    }
    metaclass_library = library_of_class(type(cls))
    declarative = metaclass_library is None or not metaclass_library.standard
    if declarative or any(name in members for name in _DECLARES_FIELDS):
        members["__annotations__"] = Deferred(_field_types, cls)
    if declarative and metaclass_library:  # it may end up in a schema or a prompt
        members["__doc__"] = DESCRIPTION["__doc__"](cls)
    parts = {"metaclass": type(cls), **attributes(members)}
    node = record("class", parts, data=cls.__name__, name=cls.__name__, hides=_HIDDEN)
    for base in cls.__bases__:
        node.add("base", base)
    return node


def _field_types(cls: type, detail: None, scope: Scope) -> Any:
    try:
        return inspect.get_annotations(cls)
    except NameError:  # since 3.14, a type that exists only for type checkers
        return cls.__annotate__  # type: ignore[attr-defined]


def _library_class(cls: type, library: Library) -> Node:
    name = global_name(cls.__module__, cls.__qualname__, library)
    parts: dict[str, Any] = {"library": library}
    for base in cls.__mro__:
        if not base.__flags__ & _IMMUTABLE:
            # The project's own methods, patched into the class.
            for key, member in list(vars(base).items()):
                inner = member.fget if type(member) is property else member
                inner = inner.__func__ if type(inner) in (classmethod, staticmethod) else inner
                if type(inner) is types.FunctionType and _is_patch(inner):
                    parts.setdefault(f".{key}", member)
    return record("library class", dict(sorted(parts.items())), data=name, name=name)


def _is_patch(function: types.FunctionType) -> bool:
    # Methods that dataclasses, attrs and namedtuple generate have globals of their own.
    generated = function.__code__.co_filename.startswith(("<string", "<attrs", "<generated"))
    return project_function(function) is not None and not (generated and _is_dunder(function))


def _is_dunder(function: types.FunctionType) -> bool:
    return function.__name__.startswith("__")


@rule(enum.EnumMeta)
def enum_class(cls: Any, scope: Scope) -> Node:
    # The lookup tables grow as flags are combined.
    node = describe_class(cls, lambda name: name in cls._member_map_ or _is_enum_table(name))
    if node.kind == "class":
        node.add("", dict(cls._member_map_))
    return node


def _is_enum_table(name: str) -> bool:
    hooks = ("_missing_", "_boundary_", "_generate_next_value_")
    return name[0] == name[-1] == "_" and name[:2] != "__" and name not in hooks


@rule(dataclasses.Field)
def dataclass_field(field: dataclasses.Field[Any], scope: Scope) -> Node:
    state = state_of(field)
    state["_field_type"] = getattr(state.get("_field_type"), "name", None)
    state.pop("doc", None)
    return record("field", attributes(state))
