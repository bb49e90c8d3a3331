"""The table of objects whose node is already known."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from .node import Node


class Pin(NamedTuple):
    held: Node
    bare: Node  # the same, where the order of dicts does not count
    mentions: frozenset[str]
    hidden: frozenset[str]
    stand_in: tuple[Any, ...]  # empty, or the one value that the user gave


pins: dict[int, Pin] = {}
# Containers keyed by a stand-in. The bulk paths must not swallow these.
replaced_containers: set[int] = set()
_keepers: dict[int, Any] = {}


def remember(obj: Any, pin: Pin) -> None:
    ident = id(obj)
    # The entry must go before the id can be reused: watch the object, or keep it alive.
    try:
        _keepers[ident] = weakref.ref(obj, _forgetter(ident))
    except TypeError:
        _keepers[ident] = obj
    if pin.stand_in and type(obj) in (list, tuple, dict):
        replaced_containers.add(ident)
    pins[ident] = pin


def forget(ident: int) -> None:
    pins.pop(ident, None)
    replaced_containers.discard(ident)
    _keepers.pop(ident, None)


def _forgetter(ident: int) -> Callable[[Any], None]:
    return lambda _: forget(ident)


def has_stand_in(obj: Any) -> bool:
    pin = pins.get(id(obj))
    return pin is not None and bool(pin.stand_in)
