"""Whether the call that made a value went on to change it, which no later look can tell."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable
from types import SimpleNamespace
from typing import Any

from ..hashing.node import Node
from ..hashing.scalars import SCALARS
from ..origins.libraries import library_of_class
from ..pickling.pickler import Pickler
from ..rules.generators import moves_when_used
from ..rules.reading import state_of
from .digests import digest_now, plain_digest
from .variables import WHOLE_OBJECTS, is_the_projects

_SEQUENCES = (list, tuple, collections.deque)
_LARGEST_LIGHT = 1 << 20  # bytes of pickle


class AsMade:
    """A value as its fill has left it.

    A library's model or client often finishes setting itself up when it is first used. That is
    taken for a change only if an entry could hold the object, since a hit must load no model.
    """

    def __init__(self, value: Any) -> None:
        self._value, self._has_libraries = value, False
        self._own = self._own_digest()
        is_light = self._has_libraries and _can_be_pickled(value, _LARGEST_LIGHT)
        self._whole = digest_now(value) if is_light else None

    def has_changed(self) -> bool | None:
        """None if that is left open."""
        if self._own_digest() != self._own:
            return True
        if not self._has_libraries or (self._whole and digest_now(self._value) == self._whole):
            return False
        return True if self._whole and _can_be_pickled(self._value, float("inf")) else None

    def _own_digest(self) -> bytes:
        return plain_digest(self._value) or digest_now(self._value, self._leave_out_libraries)

    def _leave_out_libraries(self, node: Node, subject: Any) -> None:
        if node.kind in WHOLE_OBJECTS and not is_the_projects(subject):
            node.values, node.labels, node.names, node.data, node.hides = [], [], None, None, None
            self._has_libraries = True


def _can_be_pickled(value: Any, room: float) -> bool:
    def write(data: Any) -> None:
        nonlocal room
        room -= memoryview(data).nbytes
        if room < 0:
            raise OverflowError

    try:
        Pickler(SimpleNamespace(write=write)).dump(value)
    except Exception:
        return False
    return True


def holds_an_iterator(value: Any) -> bool:
    """Or a random generator. It moves as it is used, perhaps in a way that nothing shows."""
    seen, level = {id(value)}, [value]
    while level:
        classes = set(map(type, level)) - SCALARS
        if any(map(moves_when_used, classes)):
            return True
        parts = {id(p): p for obj in level if type(obj) in classes for p in parts_of(obj)}
        level = [part for ident, part in parts.items() if ident not in seen]
        seen.update(parts)
    return False


def parts_of(obj: Any) -> Iterable[Any]:
    """A library's object is not entered: a trained model often keeps a generator that is idle."""
    cls = type(obj)
    if issubclass(cls, dict):
        parts: Collection[Any] = list(dict.values(obj))
    elif base := next((base for base in _SEQUENCES if issubclass(cls, base)), None):
        parts = list(base.__iter__(obj))
    elif cls is SimpleNamespace or not (issubclass(cls, type) or library_of_class(cls)):
        parts = state_of(obj).values()
    else:
        return ()
    return () if SCALARS.issuperset(map(type, parts)) else parts
