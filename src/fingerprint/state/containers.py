"""What happened to a list, dict or set, as a write that can be done to an equal one."""

from __future__ import annotations

from collections import OrderedDict, deque
from itertools import chain, compress, islice
from operator import is_, is_not
from typing import Any

from ..hashing.node import Node

_NESTING = frozenset({list, tuple, dict})

# "extend" or "update" with what was added or replaced, or "replace" with all of the content.
Write = tuple[str, Any]


def base_of(obj: Any) -> Any:
    """The built-in class whose methods see all of a container and run none of a subclass's code."""
    cls = type(obj)
    return next((b for b in (OrderedDict, dict, list, set, deque) if issubclass(cls, b)), None)


def content(obj: Any) -> Any:
    """A shallow copy."""
    base = base_of(obj)
    if issubclass(base, dict):
        return obj.copy() if type(obj) is dict else dict(base.items(obj))
    return set.copy(obj) if base is set else list(base.__iter__(obj))


def difference(old: Any, obj: Any) -> Write | None:
    """Of a container that only grew, only what was added is kept."""
    new = content(obj)
    if type(new) is set:
        if old <= new:
            return ("update", new - old) if len(new) > len(old) else None
        return "replace", new
    if len(new) < len(old) or not all(map(is_, old, new)):
        return "replace", new
    if type(new) is list:
        return ("extend", new[len(old) :]) if len(new) > len(old) else None
    replaced = compress(new.items(), map(is_not, old.values(), new.values()))
    changes = dict(chain(replaced, islice(new.items(), len(old), None)))
    return ("update", changes) if changes else None


def apply(obj: Any, action: str, items: Any) -> None:
    base = base_of(obj)
    if action == "replace":
        base.clear(obj)
    if base is OrderedDict:
        for key, value in items.items():
            OrderedDict.__setitem__(obj, key, value)
    elif base in (dict, set):
        base.update(obj, items)
    else:
        base.extend(obj, items)


def nested(node: Node) -> list[Any]:
    """The lists and dicts inside data that was digested in bulk, and so have no nodes."""
    if type(node.bulk) not in (list, tuple):
        return []
    level = node.bulk if type(node.bulk) is list else list(chain(*node.bulk))
    found: list[Any] = []
    while level := list(compress(level, map(_NESTING.__contains__, map(type, level)))):
        found += (item for item in level if type(item) is not tuple)
        level = list(chain.from_iterable(i.values() if type(i) is dict else i for i in level))
    return found
