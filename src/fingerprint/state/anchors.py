"""Finds the objects of a key again in another process, where an equal key has an equal graph."""

from __future__ import annotations

import gc
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import compress
from types import FunctionType, ModuleType, TracebackType
from typing import Any

from xxhash import xxh3_64_hexdigest

from ..hashing import kinds
from ..hashing.node import Node
from ..hashing.scalars import SCALARS, encode
from ..rules.reading import instance_dict
from ..tables import once
from . import containers, natives
from .survey import Survey

Path = list[int]  # positions, from the root

_NO_IDENTITY = frozenset(
    {
        kinds.CALL,
        kinds.CODE,
        kinds.STR,
        kinds.BYTES,
        kinds.TUPLE,
        kinds.FROZENSET,
        kinds.PATTERN,
        kinds.PATH,
        kinds.FILE,
        kinds.FOLDER,
        kinds.CAPTURED_DATA,
        kinds.LIBRARY,
        kinds.LIBRARY_CLASS,
        kinds.LIBRARY_FUNCTION,
        kinds.LIBRARY_MODULE,
    }
)
_CODE = (type, FunctionType, ModuleType)
_CLOSED = (*_CODE, TracebackType)  # no traceback is stored, nor what its frames hold


class Anchors:
    def __init__(self, survey: Survey, closed: set[tuple[Node, int]]) -> None:
        """`closed` are the ways that lead to counts and logs."""
        self._survey, self._closed = survey, closed
        self._nested: dict[Node, list[Any]] = {}

    @once
    def _ways(self) -> dict[Node, tuple[Node, int] | None]:
        """A set's members have no position that another process would share."""
        root = self._survey.graph.root
        ways: dict[Node, tuple[Node, int] | None] = {root: None}
        todo = [root]
        for node in todo:
            if node.unordered:
                continue
            for position in node.children:
                child = node.values[position]
                if child not in ways and (node, position) not in self._closed:
                    ways[child] = node, position
                    todo.append(child)
        return ways

    def path_to(self, node: Node) -> Path | None:
        same = self._survey.nodes_of.get(id(self._survey.subjects.get(node)), [])
        found = next((other for other in (node, *same) if other in self._ways), None)
        if found is None:
            return None
        path = []
        while way := self._ways[found]:
            found, position = way
            path.append(position)
        return path[::-1]

    def node_at(self, path: Path) -> Node:
        node = self._survey.graph.root
        for position in path:
            node = node.values[position]
        return node

    def nested_in(self, node: Node) -> list[Any]:
        if node not in self._nested:
            self._nested[node] = containers.nested(node)
        return self._nested[node]

    def sharing(self, nodes: Iterable[Node]) -> str:
        """Tells `f(a, a)` from `f(a, b)`, which have one key, but not one result."""
        survey = self._survey
        objects = {id(survey.subjects[node]): survey.subjects[node] for node in nodes}
        todo = [
            node
            for ident, obj in objects.items()
            if not issubclass(type(obj), _CODE)
            for node in survey.nodes_of[ident]
        ]
        inner = [len(set(map(id, self.nested_in(node)))) for node in todo if node.bulk is not None]
        ways, seen = [], set(todo)
        for node in todo:
            for parent, position in survey.parents.get(node, ()):
                if (parent, position) not in self._closed:
                    ways.append((parent.kind, -1 if parent.unordered else position))
                    if parent not in seen:
                        seen.add(parent)
                        todo.append(parent)
        if any(natives.is_overlapped(obj, survey.subjects.values()) for obj in objects.values()):
            ways.append(("memory", -1))
        return xxh3_64_hexdigest(encode((len(objects), sorted(ways), sorted(inner))))

    def candidates(self, nested: Mapping[Node, list[Any]]) -> dict[int, tuple[Node, int]]:
        """By id, the objects that a copy would not stand for: a node, and a place in it or -1."""
        self._nested.update(nested)
        found = {
            id(item): (node, n) for node, items in nested.items() for n, item in enumerate(items)
        }
        for node, subject in self._survey.subjects.items():
            if node.kind not in _NO_IDENTITY and _has_identity(subject):
                found.setdefault(id(subject), (node, -1))
        if all(node.kind == kinds.FUNCTION for node, _ in found.values()):
            return {}  # not worth a search of the result
        return found


def _has_identity(obj: Any) -> bool:
    """False for values such as dates and dtypes, whose copies are as good."""
    cls: Any = type(obj)
    if issubclass(cls, ModuleType):
        return False
    by_address = cls.__hash__ is None or cls.__eq__ is object.__eq__
    has_attributes = issubclass(cls, tuple) and bool(instance_dict(obj))  # as pygments' tokens do
    return by_address or has_attributes or hasattr(cls, "__setitem__")


def found_in(value: Any, *wanted: Container[int]) -> set[int]:
    """The ids of the wanted objects that a value holds."""
    return {ident for _, found in _levels(value, wanted) for ident in found}


def own_objects(value: Any, *others: Container[int]) -> set[int]:
    """The ids of the objects in a value that a copy would not stand for, short of those others."""
    return {
        ident
        for level, found in _levels(value, others)
        for ident, obj in level.items()
        if ident not in found and not issubclass(type(obj), _CLOSED) and _has_identity(obj)
    }


def _levels(
    value: Any, wanted: Iterable[Container[int]]
) -> Iterator[tuple[dict[int, Any], set[int]]]:
    """Ever deeper objects, and the wanted among them, which are not entered. No code runs."""
    seen: set[int] = set()
    level = [value]
    while level:
        objects = list(compress(level, [cls not in SCALARS for cls in map(type, level)]))
        new = {id(obj): obj for obj in objects if id(obj) not in seen}
        seen.update(new)
        found = set[int]().union(*(filter(each.__contains__, new) for each in wanted))
        yield new, found
        inner = [o for i, o in new.items() if i not in found and not issubclass(type(o), _CLOSED)]
        for ident, obj in new.items():  # a lambda or a local function is stored by value
            if type(obj) is FunctionType and ident not in found and "<" in obj.__qualname__:
                inner += [obj.__closure__, obj.__defaults__, obj.__kwdefaults__]
        level = gc.get_referents(*inner)
