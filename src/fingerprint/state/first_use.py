"""Whether the call that made a value may already have changed it, which no later look can tell."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable
from types import SimpleNamespace
from typing import Any

from ..hashing.scalars import SCALARS
from ..origins.libraries import library_of_class
from ..rules.generators import moves_when_used
from ..rules.reading import ABSENT, class_attribute, state_of

_SEQUENCES = (list, tuple, collections.deque)


def may_have_changed(value: Any, operators: Collection[str]) -> bool:
    """`operators` are the methods, such as `__iadd__`, that the code would call if it had them."""
    if any(class_attribute(type(value), name) is not ABSENT for name in operators):
        return True
    seen, level = {id(value)}, [value]
    while level:
        classes = set(map(type, level)) - SCALARS
        if any(map(moves_when_used, classes)):
            return True
        parts = {id(p): p for obj in level if type(obj) in classes for p in _parts(obj)}
        level = [part for ident, part in parts.items() if ident not in seen]
        seen.update(parts)
    return False


def _parts(obj: Any) -> Iterable[Any]:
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
