"""The pickler that every object passes through."""

from __future__ import annotations

import io
import itertools
import sys
from collections.abc import Iterable, Sized
from typing import TYPE_CHECKING, Any, NamedTuple

import dill

from .errors import UnhashableError
from .node import Node
from .registry import Rule, find_rule

if TYPE_CHECKING:
    from .walk import Scope

# What `__reduce__` may yield beyond the length that its object declares.
_MOST_ITEMS = 1_000_000
_MOST_ITEM_BYTES = 256 << 20


class Reduced(NamedTuple):
    """An object as the pickle protocol takes it apart."""

    constructor: Any
    arguments: tuple[Any, ...]
    state: Any
    items: list[Any]
    entries: list[Any]
    state_setter: Any


class KeyPickler(dill.Pickler):
    """Takes one object apart at a time, and never recurses: the walk visits the parts.

    The rules are its reducers. dill's own serve the types that have no rule.
    """

    def __init__(self) -> None:
        # dill is set up in `take_apart`, since most keys need none of its state.
        self._rules: dict[type, Rule] = {}
        self._subject: Any = None
        self._parts: list[Any] = []

    def describe(self, obj: Any, scope: Scope) -> Any:
        """Apply the object's rule."""
        cls = type(obj)
        rule = self._rules.get(cls)
        if rule is None:
            rule = self._rules[cls] = find_rule(cls)
        return rule(obj, scope)

    def take_apart(self, obj: Any) -> Reduced | str | Node:
        """What dill would store: a recipe, a global's name, or opcodes with holes for parts."""
        written = io.BytesIO()
        super().__init__(written, 4)
        self._subject, self._parts = obj, []
        self._result: Reduced | str | None = None
        self._entered = False
        self.save(obj)
        if self._result is not None and not self._parts:
            return self._result
        parts: list[Any] = [*self._parts, tuple(self._result or ())]
        return Node("pickle", parts, data=written.getvalue())

    def persistent_id(self, obj: Any) -> int | None:
        if not self._entered:  # the subject itself
            self._entered = True
            return None
        self._parts.append(obj)
        return len(self._parts)

    def save_pers(self, pid: int) -> None:
        self.write(b"P%d\n" % pid)

    def save_global(self, obj: Any, name: str | None = None) -> None:
        self._result = name or obj.__qualname__

    def save_reduce(
        self,
        func: Any,
        args: tuple[Any, ...],
        state: Any = None,
        listitems: Iterable[Any] | None = None,
        dictitems: Iterable[Any] | None = None,
        state_setter: Any = None,
        *,
        obj: Any = None,
    ) -> None:
        if self._result is not None:  # a dill reducer that builds its object in steps
            self._parts.append(tuple(self._result))
        items, entries = self._drain(listitems), self._drain(dictitems)
        self._result = Reduced(func, args, state, items, entries, state_setter)

    def _drain(self, iterator: Iterable[Any] | None) -> list[Any]:
        if iterator is None:
            return []
        iterator = iter(iterator)
        declared = len(self._subject) if isinstance(self._subject, Sized) else 0
        items, size = list(itertools.islice(iterator, declared)), 0
        for item in iterator:
            items.append(item)
            size += sum(map(sys.getsizeof, item if type(item) is tuple else [item]))
            if len(items) > declared + _MOST_ITEMS or size > _MOST_ITEM_BYTES:
                raise UnhashableError("its __reduce__ yields items without end")
        return items
