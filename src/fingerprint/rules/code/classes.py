"""Classes: the project's by their members, and libraries' by name."""

from __future__ import annotations

import dataclasses
import enum
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

from ...hashing import kinds
from ...hashing.graph import build
from ...hashing.node import Deferred, Node, attributes, labelled
from ...hashing.reflection import MEMBER_ORDER
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ...origins.libraries import Library, global_name, is_native, library_of_class
from ..reading import instance_dict, state_of
from ..traces import TRACES
from .annotations import annotations_of
from .functions import DESCRIPTION, description
from .marimo import without_cell
from .methods import compiled
from .patches import patches

_BOOKKEEPING = frozenset(
    # The interpreter's.
    "__module__ __qualname__ __doc__ __dict__ __weakref__ __firstlineno__ __static_attributes__ "
    "__annotations__ __annotate__ __annotate_func__ __annotations_cache__ __classdictcell__ "
    # Added by pickling, isinstance() and typing, or lost on the way to a worker.
    "__slotnames__ __slots__ _abc_impl __abstractmethods__ __protocol_attrs__ "
    "__non_callable_proto_members__ __callable_proto_members_only__ _is_protocol "
    "__subclasshook__ __parameters__ __type_params__".split()
).union(TRACES.class_members)
_DECLARES_FIELDS = ("_fields", "__required_keys__", *TRACES.field_tables)
_HIDDEN = {
    "__subclasses__": type.__subclasses__,
    "__slots__": lambda cls: vars(cls).get("__slots__"),
}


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
        name: True if _is_seeded_hash(name, member) else member
        for name, member in list(vars(cls).items())
        if name not in _BOOKKEEPING
        and not derived(name)
        # A class that travels to a worker leaves its slots behind.
        and not (type(member) is types.MemberDescriptorType and member.__objclass__ is cls)
    }
    metaclass_library = library_of_class(type(cls))
    declarative = metaclass_library is None or not metaclass_library.standard
    if declarative or members.keys() & _DECLARES_FIELDS or vars(cls).get("_is_protocol"):
        members["__annotations__"] = Deferred(annotations_of, cls)
    if declarative and metaclass_library:  # it may end up in a schema or a prompt
        members["__doc__"] = DESCRIPTION["__doc__"](cls)
    parts = {"metaclass": type(cls), **attributes(members)}
    own_name = without_cell(cls.__name__, instance_dict(sys.modules.get(str(cls.__module__))))
    hides = {**description(cls, own_name), **_HIDDEN, MEMBER_ORDER: lambda _: list(members)}
    node = labelled(kinds.CLASS, parts, data=own_name, name=cls.__name__, hides=hides)
    for base in cls.__bases__:
        node.add("base", base)
    return node


def _is_seeded_hash(name: str, member: Any) -> bool:
    if name != "__hash__" or type(member) is not types.FunctionType:
        return False
    return member.__code__.co_filename.startswith(TRACES.seeded_hash_files)


def _library_class(cls: type, library: Library) -> Node:
    name = global_name(cls.__module__, cls.__qualname__, library)
    added = patches(cls)
    return _named(name, library, added) if added else _unpatched(name, library)


def _named(name: str, library: Library, added: dict[str, Any]) -> Node:
    return labelled(kinds.LIBRARY_CLASS, {"library": library, **added}, data=name, name=name)


@functools.cache
def _unpatched(name: str, library: Library) -> Node:
    return build(_named(name, library, {})).root


@rule(enum.EnumMeta)
def enum_class(cls: Any, scope: Scope) -> Node:
    # The lookup tables grow as flags are combined.
    node = describe_class(cls, lambda name: name in cls._member_map_ or _is_enum_table(name))
    if node.kind == kinds.CLASS:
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
    return labelled("field", attributes(state))
