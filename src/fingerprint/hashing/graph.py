"""From an object to its graph and its key."""

from __future__ import annotations

import types
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

from xxhash import xxh3_128_hexdigest

from . import pins
from .errors import UnhashableError
from .node import Editor, Node
from .parts import Part
from .pickler import KeyPickler
from .reflection import reachable_parts
from .registry import PLAIN
from .scalars import SCALARS, combine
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
    part: Part | None = None  # that it took over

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
    first: Part | None = None,
) -> Graph:
    """Walk an object. If its code reads a part that a rule left out, walk again with that part.

    `first` is what the object's first part gave before. The editor must have no use for it.
    """
    name = name or _name(obj)
    restarts = 0
    while True:
        walk = Walk(name, revealed, lenient, editor)
        if first and first.walk.revealed == revealed and first.holds():
            walk.take_over(first.walk)
        else:
            first = None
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
            subjects = walk.subjects
            if first:  # they are in the order of the walk
                subjects = {root: subjects[root], **subjects}
            return Graph(
                root, name, mentions, hidden, revealed, tuple(walk.errors), subjects, first
            )


def with_root(graph: Graph, root: Node, subject: Any) -> Graph | None:
    """A graph with the same kept part, under a root that has only scalars beside it.

    None if the root has more, or the part has moved.
    """
    KeyPickler.digest_node(root)
    if not graph.part or root.children != [0] or not graph.part.holds():
        return None
    first = root.values[0] = graph.root.values[0]
    root.digest, root.cls = combine(root, [first.digest]), type(subject)
    subjects = {root: subject, **graph.part.walk.subjects}
    return Graph(root, *graph[1:-2], subjects, graph.part)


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
