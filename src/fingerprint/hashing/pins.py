"""The table of objects whose node is already known."""

from __future__ import annotations

from typing import Any, NamedTuple

from ..tables import ById
from .node import Node


class Pin(NamedTuple):
    held: Node
    bare: Node  # the same, where the order of dicts does not count
    mentions: frozenset[str]
    hidden: frozenset[str]
    stand_in: tuple[Any, ...]  # empty, or the one value that the user gave


_table = ById[Pin]()
pins = _table.values  # by id
# The ids of containers that are keyed by a stand-in. The bulk paths must not swallow these.
replaced_containers: set[int] = set()
# Replaced after each `pin` and `unpin`.
generation = object()


def remember(obj: Any, pin: Pin) -> None:
    global generation
    if pin.stand_in and type(obj) in (list, tuple, dict):
        replaced_containers.add(id(obj))
    _table.set(obj, pin)
    generation = object()


def forget(obj: Any) -> None:
    global generation
    replaced_containers.discard(id(obj))
    _table.remove(obj)
    generation = object()


def has_stand_in(obj: Any) -> bool:
    pin = pins.get(id(obj))
    return pin is not None and bool(pin.stand_in)
