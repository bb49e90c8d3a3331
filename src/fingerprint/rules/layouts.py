"""The quick way to describe many instances of one class that hold only attributes."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..hashing import kinds
from ..hashing.node import Node, attributes


class Order(NamedTuple):
    names: list[Any]  # of the attributes, sorted
    labels: list[str]


class Layout:
    """What those instances have in common, worked out once for each walk."""

    def __init__(self, cls: type) -> None:
        self._cls = cls
        self._orders: dict[tuple[Any, ...], Order] = {}

    def order(self, names: tuple[Any, ...]) -> Order:
        if names not in self._orders:
            by_label = attributes({name: name for name in names})
            self._orders[names] = Order(list(by_label.values()), ["class", *by_label])
        return self._orders[names]

    def node(self, state: dict[str, Any]) -> Node:
        """The node that `described` would give."""
        names, labels = self.order(tuple(state))
        values = [self._cls, *map(state.__getitem__, names)]
        return Node(kinds.OBJECT, values, labels=labels.copy(), name=self._cls.__name__)
