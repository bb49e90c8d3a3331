"""The quick way to describe the many instances of one class that hold only attributes."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..hashing import kinds
from ..hashing.node import Node, attributes
from ..hashing.pins import pins
from ..hashing.scalars import LONGEST_INLINE, NUMBERS, TEXT
from ..hashing.walk import Scope

# A shared list is read once for each instance here, so it must be short.
_LONGEST_LIST = 16


class _Order(NamedTuple):
    names: list[Any]
    labels: list[str]


class Layout:
    """What those instances have in common, worked out once for each walk."""

    def __init__(self, cls: type) -> None:
        self._cls = cls
        self._orders: dict[tuple[Any, ...], _Order] = {}

    def node(self, state: dict[str, Any], scope: Scope) -> Node:
        """The node that `described` would give, finished already if it holds only flat data."""
        found = tuple(state)
        if found not in self._orders:
            by_label = attributes({name: name for name in found})
            self._orders[found] = _Order(list(by_label.values()), ["class", *by_label])
        names, labels = self._orders[found]
        values = [self._cls, *map(state.__getitem__, names)]
        node = Node(kinds.OBJECT, values, labels=labels.copy(), name=self._cls.__name__)
        class_node = scope.nodes.get(id(self._cls))
        if class_node and class_node.digest and not scope.editors:
            _finish_if_flat(node, class_node, scope)
        return node


def _finish_if_flat(node: Node, class_node: Node, scope: Scope) -> None:
    values = node.values
    children = [0]
    for position in range(1, len(values)):
        value = values[position]
        cls = type(value)
        if cls in NUMBERS or (cls in TEXT and len(value) <= LONGEST_INLINE):
            continue
        if (cls is not list and cls is not tuple) or len(value) > _LONGEST_LIST:
            return
        if id(value) in pins:
            return
        child = Node(cls.__name__, value)
        for item in child.values:
            if type(item) not in NUMBERS and (type(item) not in TEXT or len(item) > LONGEST_INLINE):
                return
        scope.pickler.finish(child, ())
        values[position] = child
        children.append(position)
    values[0] = class_node
    scope.pickler.finish(node, children)
