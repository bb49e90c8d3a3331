"""From an object to its graph and its key."""

from __future__ import annotations

import types
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

from xxhash import xxh3_128_hexdigest

from . import pins
from .errors import UnhashableError
from .node import Editor, Node
from .reflection import reachable_parts
from .registry import PLAIN
from .scalars import SCALARS
from .walk import Walk

# Mixed into every key. docs/formats.md says when it may change.
KEY_VERSION = b"fingerprint key 1\n"

_MOST_RESTARTS = 7

T = TypeVar("T")
_ITSELF: Any = object()


class Graph(NamedTuple):
    root: Node
    name: str
    mentions: frozenset[str] = frozenset()
    hidden: frozenset[str] = frozenset()
    revealed: frozenset[str] = frozenset()
    errors: tuple[UnhashableError, ...] = ()
    subjects: Mapping[Node, Any] = types.MappingProxyType({})  # only if built with an editor

    @property
    def key(self) -> str:
        return key_of(self.root.digest)


def key_of(digest: bytes) -> str:
    return xxh3_128_hexdigest(KEY_VERSION + digest)


def build(
    obj: Any,
    *,
    ordered: bool = False,
    name: str = "",
    revealed: frozenset[str] = frozenset(),
    lenient: bool = False,
    editor: Editor | None = None,
) -> Graph:
    """Walk an object. If its code reads a part that a rule left out, walk again with that part."""
    name = name or _name(obj)
    restarts = 0
    while True:
        walk = Walk(name, revealed, lenient, editor)
        root = walk.run(obj, ordered)
        wanted = walk.mentions & walk.hidden
        if walk.mentions:
            wanted |= reachable_parts(root, walk.mentions, walk.hidden)
        if not wanted <= revealed:
            revealed |= wanted
        elif walk.upsets and restarts < _MOST_RESTARTS:
            restarts += 1
        else:
            mentions, hidden = frozenset(walk.mentions), frozenset(walk.hidden)
            return Graph(root, name, mentions, hidden, revealed, tuple(walk.errors), walk.subjects)


def _name(obj: Any) -> str:
    cls = type(obj)
    if cls is types.MethodType:
        return _name(obj.__func__)
    if issubclass(cls, (types.FunctionType, types.BuiltinFunctionType, type)):
        return str(obj.__name__)
    return "obj" if cls in PLAIN else cls.__name__


def pin(obj: T, stand_in: Any = _ITSELF, /) -> T:
    """Hash `obj` now and reuse that key until `unpin`. Returns `obj`.

    Later changes to the object are not seen. With a second argument, the object is keyed by that
    value and by its class, and is never read.
    """
    replaced = stand_in is not _ITSELF
    if type(obj) in SCALARS:
        if replaced:
            raise TypeError(f"a {type(obj).__name__} is keyed by its value and cannot be replaced")
        return obj
    if stand_in is obj:
        return pin(obj)
    previous = pins.pins.get(id(obj))
    unpin(obj)
    try:
        held = bare = build(stand_in if replaced else obj, ordered=True)
        if not replaced and type(obj) in (list, tuple, dict):
            bare = build(obj)
    except BaseException:
        if previous:
            pins.remember(obj, previous)
        raise
    given = (stand_in,) if replaced else ()
    pins.remember(obj, pins.Pin(held.root, bare.root, held.mentions, held.hidden, given))
    return obj


def unpin(obj: T, /) -> T:
    """Undo `pin`, so that the object is read again. Returns `obj`."""
    pins.forget(obj)
    return obj
