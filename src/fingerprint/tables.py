"""Small ways to remember things that the standard library lacks."""

from __future__ import annotations

import contextlib
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class ById(Generic[V]):
    """Values by the identity of an object, whatever its `==` says.

    An entry must go before its id can be reused. So it goes when the object dies, and an object
    that takes no weak reference is kept alive until its entry is removed.
    """

    def __init__(self) -> None:
        self.values: dict[int, V] = {}  # by id, for readers in a hurry
        self._keepers: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self.values)

    def get(self, obj: Any) -> V | None:
        return self.values.get(id(obj))

    def set(self, obj: Any, value: V) -> V:
        ident = id(obj)
        try:
            self._keepers[ident] = weakref.ref(obj, lambda _: self._forget(ident))
        except TypeError:
            self._keepers[ident] = obj
        self.values[ident] = value
        return value

    def remove(self, obj: Any) -> None:
        self._forget(id(obj))

    def _forget(self, ident: int) -> None:
        self.values.pop(ident, None)
        self._keepers.pop(ident, None)


class Recent(Generic[K, V]):
    """Keeps the values that were used last. Threads may share it: it takes no lock to inherit."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._values: OrderedDict[K, V] = OrderedDict()

    def __len__(self) -> int:
        return len(self._values)

    def get(self, key: K) -> V | None:
        try:
            self._values.move_to_end(key)
            return self._values[key]
        except KeyError:
            return None

    def set(self, key: K, value: V) -> V:
        self._values[key] = value
        with contextlib.suppress(KeyError):  # another thread has made room
            self._values.move_to_end(key)
            while len(self._values) > self._most:
                self._values.popitem(last=False)
        return value

    def remove(self, key: K) -> None:
        self._values.pop(key, None)

    def clear(self) -> None:
        self._values.clear()


class once(Generic[V]):
    """`functools.cached_property` without its lock, which on 3.11 all instances wait for."""

    def __init__(self, compute: Callable[[Any], V]) -> None:
        self._compute = compute

    def __get__(self, instance: Any, owner: type | None = None) -> V:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
