"""Stops a walk that would never end."""

from __future__ import annotations

from typing import Any

from . import kinds
from .errors import UnhashableError
from .node import Node

DEEPEST = 100_000

# A `__reduce__` or a rule can make new objects for ever, and memory may run out long before the
# depth does. So each further level of nested recipes is charged for the bytes read since the last.
_FREE_LEVELS = 16
_ALLOWANCE = 256 << 20
_MOST_PER_LEVEL = _ALLOWANCE // 16  # one large value deep down is no sign of an endless chain
RECIPES = frozenset({kinds.REDUCED, kinds.RULED})


class EndlessError(UnhashableError):
    """Nothing above the object can make up for this, so it always ends the walk."""


class Limits:
    def __init__(self) -> None:
        self._levels = 0
        self.is_deep = False  # only then is there anything to `read`
        self._deepest = _FREE_LEVELS
        self._recent = self._spent = 0

    def read(self, node: Node, subject: Any) -> None:
        self._recent += 256 + 64 * len(node.values)
        if node.kind in (kinds.ARRAY, kinds.TENSOR):
            self._recent += getattr(subject, "nbytes", 0)
        elif node.bulk is not None or type(subject) is bytearray:
            self._recent += subject.__sizeof__()

    def enter_recipe(self) -> None:
        self._levels += 1
        self.is_deep = self._levels >= _FREE_LEVELS
        if self._levels > self._deepest:
            self._deepest = self._levels
            self._spent += min(self._recent, _MOST_PER_LEVEL)
            self._recent = 0
            if self._spent > _ALLOWANCE:
                raise EndlessError("a __reduce__ or a rule makes new objects without end")

    def leave_recipe(self) -> None:
        self._levels -= 1
        self.is_deep = self._levels >= _FREE_LEVELS
