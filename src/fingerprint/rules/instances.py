"""Objects that have no rule of their own."""

from __future__ import annotations

import copyreg
import enum
import sys
import types
from collections.abc import Container, Iterator, Mapping
from typing import Any

from ..hashing import kinds
from ..hashing.blame import editable
from ..hashing.errors import UnhashableError
from ..hashing.node import Hidden, IfReadable, Node, attributes, labelled
from ..hashing.pickler import KeyPickler, Reduced
from ..hashing.reflection import BY_NAME
from ..hashing.registry import rule
from ..hashing.walk import Scope
from ..origins.libraries import global_name, library_of_class, library_of_module
from .layouts import Layout
from .own_reads import read_by_own_methods
from .reading import (
    COPIED,
    instance_dict,
    is_tokenizer,
    own_tokenizer_state,
    reader,
    slots_of,
    state_of,
)
from .sentinels import is_marker_class, tell_apart

_PICKLE_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__getnewargs__")
_ANY_ATTRIBUTE = ("__dict__", "vars", "getattr")
_ENUM_INTERNALS = ("_name_", "_value_", "_sort_order_", "_inverted_", "__objclass__")
_POINTER = 8 if sys.maxsize > 2**32 else 4

editable.append(lambda cls: library_of_class(cls) is None and _is_plain(cls))


@rule(object)
def instance(obj: Any, scope: Scope) -> Any:
    cls = type(obj)
    if cls not in scope.notes:
        scope.notes[cls] = Layout(cls) if _is_simple(cls) else None
    if layout := scope.notes[cls]:
        state = dict(instance_dict(obj))
        if state and "__wrapped__" not in state:
            return layout.node(state)
    if issubclass(cls, enum.Enum):
        return _enum_member(obj)
    if layout or _is_plain(cls):
        node = described(obj, state_of(obj))
        is_sentinel = len(node.values) == 1 and is_marker_class(cls)
        return tell_apart(obj, node, scope) if is_sentinel else node
    recipe = scope.pickler.take_apart(obj)
    if isinstance(recipe, str):
        return _singleton(obj, recipe)
    if isinstance(recipe, Node):
        return labelled(kinds.REDUCED, {"class": type(obj), "": recipe}, name=type(obj).__name__)
    return _reduced(obj, recipe)


def described(
    obj: Any,
    state: Mapping[str, Any],
    *,
    kind: str = kinds.OBJECT,
    drop: Container[str] = (),
    hides: Hidden | None = None,
    **fields: Any,
) -> Node:
    """A node for a class and some attributes.

    Attributes in `drop` count only if the project's code reads them.
    """
    cls = type(obj)
    copied = COPIED if "__wrapped__" in state else ()
    hidden = {name: reader(name) for name in state if name in drop or name in copied}
    kept = {name: value for name, value in state.items() if name not in hidden}
    if is_tokenizer(cls):
        kind = kinds.TOKENIZER if kind == kinds.OBJECT else kind
        kept = own_tokenizer_state(kept)
    hidden.update(hides or {})
    if hidden:
        read = read_by_own_methods(cls)
        if kind == kinds.REDUCED and not read.isdisjoint(_ANY_ATTRIBUTE):
            read = set(hidden)
        elif BY_NAME in read:
            read |= {name for name in hidden if name.isidentifier() and not name.startswith("__")}
        for name in sorted(hidden.keys() & read):
            kept[name] = hidden.pop(name)(obj)
    parts = {"class": cls, **attributes(kept)}
    return labelled(kind, parts, name=cls.__name__, hides=hidden, **fields)


def with_attributes(obj: Any, base: type | tuple[type, ...], value: Any) -> Any:
    """`value` for an instance of `base` itself. A subclass adds its class and attributes."""
    if type(obj) in (base if isinstance(base, tuple) else (base,)):
        return value
    node = described(obj, state_of(obj))
    node.add("", value)
    return node


def _enum_member(member: enum.Enum) -> Node:
    state = state_of(member)
    extra = {k: v for k, v in state.items() if k not in _ENUM_INTERNALS}
    parts = {"class": type(member), ".name": member._name_, ".value": member._value_}
    for base in (str, bytes, int, float, tuple):  # a mixed-in value need not be the member's
        if isinstance(member, base):
            payload = base.__getnewargs__(member)[0]
            if type(payload) is not type(member._value_) or payload != member._value_:
                parts[base.__name__] = payload
    public = frozenset({".name"})
    return labelled("enum", parts | attributes(extra), name=type(member).__name__, public=public)


def _is_simple(cls: type) -> bool:
    """Whether an instance is its dict, with no rule for any item in it."""
    if issubclass(cls, enum.Enum):
        return False
    return _is_plain(cls) and not slots_of(cls) and not is_tokenizer(cls)


def _is_plain(cls: type) -> bool:
    """Whether attributes are all there is: no pickling hook and no state in C."""
    if cls in copyreg.dispatch_table or cls.__itemsize__:
        return False
    if cls in KeyPickler.dispatch and cls.__module__ != "dataclasses":
        return False
    if any(hook in base.__dict__ for base in cls.__mro__[:-1] for hook in _PICKLE_HOOKS):
        return False
    pointers = len(slots_of(cls)) + (cls.__dictoffset__ > 0) + (cls.__weakrefoffset__ > 0)
    return cls.__basicsize__ <= object.__basicsize__ + _POINTER * pointers


def _reduced(obj: Any, recipe: Reduced) -> Node:
    cls, actual = type(obj), state_of(obj)
    # Pickling goes through a subclass's own iteration, which may not show every item.
    if issubclass(cls, dict) and cls.items is not dict.items:
        recipe = recipe._replace(entries=list(dict.items(obj)) or recipe.entries)
    elif issubclass(cls, list) and cls.__iter__ is not list.__iter__:
        recipe = recipe._replace(items=list(list.__iter__(obj)) or recipe.items)
    state = recipe.state
    if type(state) is tuple and len(state) == 2 and slots_of(cls):
        in_dict, in_slots = state
        if _named(in_slots) and _named(in_dict or {}):
            state = {**(in_dict or {}), **in_slots}
    saved = state if _named(state) and _names_attributes(state, actual) else {}
    # Pickling may leave out or blank an attribute that decides the output, such as a model that
    # is loaded again by path. It counts if code reads it, unless it is a live handle.
    left_out = [name for name in actual if name not in saved or saved[name] is not actual[name]]
    if is_tokenizer(cls) and type(actual.get("cache")) is dict and "cache" in left_out:
        left_out.remove("cache")
    node = described(
        obj, saved, kind=kinds.REDUCED, hides={name: reader(name) for name in left_out}
    )
    for label, value in _recipe_parts(cls, recipe, state if saved is not state else None):
        node.add(label, value)
    return node


def _named(state: Any) -> bool:
    return type(state) is dict and all(type(name) is str for name in state)


def _names_attributes(state: dict[str, Any], actual: Mapping[str, Any]) -> bool:
    """Whether a pickled state is attributes. Any other dict keeps its order."""
    return not state or 2 * len(state.keys() & actual.keys()) >= len(state)


def _recipe_parts(cls: type, recipe: Reduced, state: Any) -> Iterator[tuple[str, Any]]:
    constructor, arguments = recipe.constructor, recipe.arguments
    if getattr(constructor, "__name__", "") == "__newobj__" and arguments[0] is cls:
        constructor, arguments = cls, arguments[1:]
    if constructor is not cls:
        yield "constructor", constructor
    fields = getattr(cls, "_fields", ()) if issubclass(cls, tuple) else ()
    if fields and len(fields) == len(arguments):
        yield from ((f".{name}", value) for name, value in zip(fields, arguments, strict=True))
    elif arguments:
        yield "arguments", arguments
    if state is not None:
        yield "state", state
    if recipe.items:
        yield "", recipe.items
    if recipe.entries:
        entries = dict(recipe.entries) if issubclass(cls, dict) else {}
        yield "", entries if len(entries) == len(recipe.entries) else recipe.entries
    if recipe.state_setter is not None:
        yield "state setter", recipe.state_setter


def _singleton(obj: Any, name: str) -> Node:
    """An object that pickles as the name of a global: a sentinel, or a compiled function."""
    cls, state = type(obj), state_of(obj)
    module = getattr(obj, "__module__", None) or cls.__module__
    library = library_of_module(module)
    if library is None and "__wrapped__" not in state and not _is_python(cls):
        raise UnhashableError("it pickles as a bare name, which says nothing of what it does")
    node = described(obj, state if library is None else {}, data=global_name(module, name, library))
    node.add("library", library)
    if "__wrapped__" in state and library is not None:
        node.add("", IfReadable(state["__wrapped__"]))
    return node


def _is_python(cls: type) -> bool:
    return any(isinstance(member, types.FunctionType) for member in vars(cls).values())
