"""A graph as flat nodes that hold no live object, and stay small whatever the data's size."""

from __future__ import annotations

import functools
import heapq
import itertools
import os
import pathlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import mul
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from ..bytecode.summary import summarise
from ..hashing import kinds
from ..hashing.node import Node, is_setting_name
from ..hashing.scalars import LONGEST_INLINE, TEXT, encode

CONTAINERS = frozenset(
    {
        kinds.LIST,
        kinds.TUPLE,
        kinds.DICT,
        kinds.SET,
        kinds.FROZENSET,
        kinds.VOCABULARY,
        kinds.FOLDER,
    }
)
PRIME = 2**61 - 1

_CODE = frozenset({kinds.FUNCTION, kinds.CLASS, kinds.METHOD, kinds.PARTIAL})
# Containers share a budget of bytes, and the smallest are listed first. The rest are summed up.
_BUDGET = 48_000
_LEAF_COST, _NODE_COST = 36, 150
_ALWAYS_LISTED = 24
_MOST_NODES = 50_000


class Leaf(NamedTuple):
    """A scalar. `text` is None if it was left out, and is saved only on request if `private`."""

    type: str
    digest: str
    text: str | None = None
    private: bool = False


@dataclass
class FlatNode:
    kind: str
    digest: str
    data: str = ""  # digest of what the node holds besides its parts
    name: str = ""
    where: str = ""
    cyclic: bool = False
    unordered: bool = False
    labels: list[str | Leaf] | None = None  # a leaf is a dict's key
    parts: list[int | Leaf] = field(default_factory=list)  # a number is another node
    # For a container whose parts are not listed: its length, the sum of its items' hashes, and
    # that sum weighted by position. They reveal a reordering, or the place of one changed item.
    sums: tuple[int, int, int] | None = None
    operands: list[str] | None = None  # of code; private


def flatten(root: Node, to_save: bool = True) -> list[FlatNode]:
    """The nodes of a graph. The first is its root."""
    return _Flattener().run(root, _BUDGET if to_save else _BUDGET * 100)


def flat_root(root: Node) -> FlatNode:
    """The first of `flatten`, for a root that has no data and no child but its first part."""
    flattener, flat = _Flattener(), FlatNode(root.kind, root.digest.hex())
    flattener.numbers[root.values[0]] = 1
    flattener._list(root, flat, False)
    return flat


class _Flattener:
    def __init__(self) -> None:
        self.nodes: list[FlatNode] = []
        self.numbers: dict[Node, int] = {}
        self.waiting: list[tuple[int, int, Node, bool]] = []

    def run(self, root: Node, budget: int) -> list[FlatNode]:
        self._number(root, False, True)
        while self.waiting:
            cost, number, node, public = heapq.heappop(self.waiting)
            flat = self.nodes[number]
            if node.bulk is not None or cost > budget or len(self.nodes) > _MOST_NODES:
                flat.sums = _sums(node)
                self._list_code(node, flat)
            else:
                budget -= cost
                self._list(node, flat, public)
        return self.nodes

    def _number(self, node: Node, public: bool, held: bool) -> int:
        if node not in self.numbers:
            self.numbers[node] = number = len(self.nodes)
            data = "" if node.data is None else xxh3_64_hexdigest(encode(node.data))
            flat = FlatNode(node.kind, node.digest.hex(), data, node.name, _short(node.where))
            flat.cyclic, flat.unordered = node.cyclic, node.unordered
            if node.kind == kinds.CODE:
                flat.operands = list(summarise(node.code[0]).operands)
            self.nodes.append(flat)
            heapq.heappush(self.waiting, (_cost(node, public, held), number, node, public))
        return self.numbers[node]

    def _list_code(self, node: Node, flat: FlatNode) -> None:
        if found := _code_in(node):
            flat.labels = list(found)
            flat.parts = [self._number(code, False, True) for code in found.values()]

    def _list(self, node: Node, flat: FlatNode, public: bool) -> None:
        plain = node.kind in CONTAINERS or node.kind in (kinds.ENTRY, kinds.TOP)
        labels = node.names or node.labels
        for n, value in enumerate(node.values):
            shown = (public and plain) or (labels is not None and labels[n] in node.public)
            while type(value) is Node and value.kind == kinds.TOP:
                value = value.values[0]
            if type(value) is not Node:
                flat.parts.append(leaf_of(value, shown))
            elif value.kind in (kinds.STR, kinds.BYTES):
                leaf = leaf_of(value.bulk[:LONGEST_INLINE], shown)
                flat.parts.append(leaf._replace(digest=value.digest[:8].hex()))
            else:
                flat.parts.append(self._number(value, shown, not plain))
        if labels is not None and node.keyed:
            flat.labels = [
                leaf_of(k, public or k in node.public or is_setting_name(k)) for k in labels
            ]
        elif labels is not None:
            flat.labels = list(labels)


def _code_in(node: Node) -> dict[str, Node]:
    """The functions in a container and the classes of its objects, each under its own name."""
    found: dict[str, Node] = {}
    for n in node.children:
        child = node.values[n]
        if child.labels and child.labels[0] == "class" and type(child.values[0]) is Node:
            child = child.values[0]
        if child.kind in (kinds.FUNCTION, kinds.CLASS) and len(found) < _ALWAYS_LISTED:
            found.setdefault(child.name, child)
    return found


def _cost(node: Node, public: bool, held: bool) -> int:
    values, children = node.values, node.children
    if node.kind not in CONTAINERS or (held and len(values) <= _ALWAYS_LISTED):
        return 0
    if len(children) == len(values) > 0 and all(values[n].kind in _CODE for n in children):
        return 0
    leaves = 2 * len(values) if node.keyed else len(values)  # a dict's keys are leaves too
    cost = _LEAF_COST * leaves + _NODE_COST * len(children)
    if public and cost < _BUDGET:
        cost += sum(len(value) for value in values if type(value) in TEXT)
    return cost


def leaf_of(value: Any, public: bool) -> Leaf:
    cls = type(value)
    if cls is str:
        text = value
    elif cls is int and value.bit_length() > 128:
        text = None
    else:
        text = repr(value)
    return Leaf(cls.__name__, xxh3_64_hexdigest(encode(value)), text, cls in TEXT and not public)


def _sums(node: Node) -> tuple[int, int, int]:
    items: Iterable[Any]
    if node.bulk is None:
        items = node.values
        if node.children:
            # In a cycle, a change anywhere moves the whole digest.
            items = [
                (v.own if v.cyclic else v.digest,) if type(v) is Node else v for v in node.values
            ]
        if node.keyed:
            items = zip(node.labels or (), items, strict=True)
    elif node.kind in (kinds.STR, kinds.BYTES):
        return len(node.bulk), 0, 0
    else:
        items = node.bulk if type(node.bulk) is list else zip(*node.bulk, strict=True)
    hashes = list(map(xxh3_64_intdigest, map(encode, items)))
    weighted = 0 if node.unordered else sum(map(mul, hashes, itertools.count()))
    return len(hashes), sum(hashes) % PRIME, weighted % PRIME


def _short(where: str) -> str:
    """A place relative to the working directory, or else by its last two names."""
    return where and _relative(where, working_folder())


def working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:  # it is gone
        return ""


@functools.lru_cache(maxsize=4096)
def _relative(where: str, folder: str) -> str:
    if not os.path.isabs(where):
        return where
    path = pathlib.PurePath(where)
    try:
        return path.relative_to(folder).as_posix()
    except ValueError:
        return "/".join(path.parts[-2:])
