"""The variables that this process keys as it first found them, for every cached function."""

from __future__ import annotations

import copy
import operator
import os
import sys
import threading
from types import CellType, FunctionType
from typing import Any

from ..hashing import kinds
from ..hashing.node import Deferred, IfReadable, Node
from ..rules.generators import moves_when_used
from ..rules.reading import ABSENT, state_of
from ..tables import ById
from .digests import checksum, digest_now, is_fixed
from .first_use import holds_an_iterator
from .kept import Kept
from .proofs import Kind, Proof, is_empty, tallies_for
from .survey import Ident, is_narrow
from .variables import HOLDERS, WHOLE_OBJECTS, Variable, captured, variables

_MOST_KEPT_ALIVE = 4096
# For each: a function, the name of a variable that it captures, and that variable's first value.
FirstCounts = list[tuple[FunctionType, str, Any]]


class _Left:
    digest = b""  # of what a lazy load has loaded, or of the values in a memo that could change


class _LeftPerThread(_Left, threading.local):
    pass


class Overlooked(Kept):
    """One variable. It holds no reference to an object that has the variable."""

    def __init__(self, proof: Proof) -> None:
        super().__init__(proof.code)
        self.kind, self.basis = proof.kind, proof.basis
        self.is_own = proof.variable.get() is not ABSENT
        self.first = proof.variable.seen()
        if issubclass(type(self.first), (list, dict)):
            self.first = copy.copy(self.first)
        self.disproved = False  # a call was seen to do more to it
        # What calls have left in it.
        self._keys = list(self.first) if self.kind is Kind.MEMO else []
        self._values = list(self.first.values()) if self.kind is Kind.MEMO else []
        self._known = len(self._keys)
        self._mutable: list[int] = []
        is_per_thread = self.kind is Kind.LAZY and proof.variable.is_per_thread
        self._left = _LeftPerThread() if is_per_thread else _Left()

    def take_proof(self, proof: Proof) -> None:
        """Two functions may each know a part of how it is filled."""
        self.basis = self.basis | proof.basis
        self.code = proof.code.union(self.code or ())
        self.fills |= proof.fills

    def awaits_a_fill(self) -> bool:
        is_loaded = self.kind is Kind.LAZY and (self._left.digest or self._fresh)
        if is_loaded and type(self._left) is _Left:
            return False
        return super().awaits_a_fill()

    def size(self) -> int:
        if self.kind is Kind.MEMO:
            return len(self._keys) - self._known
        return int(bool(self._left.digest))

    def is_as_first(self, variable: Variable) -> bool:
        if self.kind is Kind.WRITE_ONLY:
            return variable.seen() is self.first
        return not self.size()

    def is_untouched(self, variable: Variable) -> bool:
        """Whether it is as calls have left it, or is being filled right now."""
        if self.kind is Kind.WRITE_ONLY:
            return True
        started, busy = self.started, bool(self.running)
        if self._holds(variable.seen(), busy):
            return True
        return started != self.started and self._holds(variable.seen(), True)

    def _holds(self, value: Any, may_grow: bool) -> bool:
        if self.kind is Kind.LAZY:
            if self._left.digest:
                return digest_now(value) == self._left.digest
            return may_grow or value is self.first
        if type(value) is not dict or len(value) < len(self._keys):
            return False
        if len(value) > len(self._keys) and not may_grow:
            return False
        now = dict.copy(value) if may_grow else value
        same = all(map(operator.is_, now, self._keys))
        same = same and all(map(operator.is_, now.values(), self._values))
        return same and (not self._mutable or self._left.digest == self._digest_of_mutable())

    def _digest_of_mutable(self) -> bytes:
        return checksum([self._values[n] for n in self._mutable])

    def take_in(self, variable: Variable) -> bool:
        """Note what a call has added. False if it did more than add."""
        value = variable.seen()
        if self.kind is Kind.WRITE_ONLY:
            return bool(tallies_for(value))  # `total += array` makes no count
        if self.disproved or not self._holds(value, True):  # disproved by a call within this one
            return False
        if self.kind is Kind.LAZY:
            is_half_done = self.filling and self.patience > 0
            if not self._left.digest and value is not self.first and not is_half_done:
                self._left.digest = digest_now(value)
                return is_fixed(value) or self._is_as_made(value)
            return True
        count, now = len(self._keys), dict.copy(value)
        if len(now) > count:
            self._keys, self._values = list(now), list(now.values())
            added = [n for n in range(count, len(now)) if not is_fixed(self._values[n])]
            if added:
                self._mutable += added
                self._left.digest = self._digest_of_mutable()
            return all([self._is_as_made(self._values[n]) for n in added])
        return True

    def _is_as_made(self, value: Any) -> bool:
        """It can still become ordinary state, so a library's object is looked into too."""
        if self.changed_since_made(value) or holds_an_iterator(value):
            return False
        parts = () if issubclass(type(value), type) else state_of(value).values()
        return not any(map(moves_when_used, map(type, parts)))

    def put_into(self, node: Node, position: int) -> None:
        """Give a node the first value in the place of the present one."""
        part, label = node.values[position], (node.labels or ())[position]
        is_descriptor = hasattr(type(self.first), "__get__")
        if is_descriptor:  # a view has one part for a cached_property, and another for its value
            if label.endswith(" (value)") or not is_narrow(node):
                node.drop(position)
        elif self.first is ABSENT and (is_narrow(node) or label == "closure"):
            node.values[position] = Node(kinds.ABSENT)
        elif self.first is ABSENT or (not self.is_own and node.kind in HOLDERS - {kinds.VIEW}):
            node.drop(position)
        else:
            node.values[position] = _like(part, self.first)


def _like(part: Any, value: Any) -> Any:
    if type(part) is IfReadable:
        return IfReadable(_like(part.value, value))
    if type(part) is Deferred and type(part.target) is type(value):
        return Deferred(part.rule, value, part.detail)
    return value


class Table:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._holders: ById[dict[str, Overlooked]] = ById()
        self.by_id = self._holders.values
        self._kept_alive: list[Any] = []  # cells, globals and objects with slots

    def find(self, variable: Variable) -> Overlooked | None:
        return self.by_id.get(variable.ident[0], {}).get(variable.name)

    def adopt(self, proof: Proof) -> Overlooked | None:
        variable = proof.variable
        if proof.kind is Kind.LAZY and not is_empty(variable.get()):
            return None
        names = self._holders.get(variable.holder)
        if names is None:
            if not type(variable.holder).__weakrefoffset__:
                self._make_room()
                self._kept_alive.append(variable.holder)
            names = self._holders.set(variable.holder, {})
        names[variable.name] = Overlooked(proof)
        return names[variable.name]

    def inherit(self, counts: FirstCounts) -> None:
        """Key counts as another process found them, so that a worker has its client's keys."""
        with self.lock:
            for function, name, first in counts:
                variable = captured(function, name)
                if self.find(variable):
                    continue
                if adopted := self.adopt(Proof(variable, Kind.WRITE_ONLY, {})):
                    adopted.first = first

    def forget(self, variable: Variable) -> None:
        self.by_id.get(variable.ident[0], {}).pop(variable.name, None)

    def _make_room(self) -> None:
        """Let go of a cell that nothing else holds, since a model may be in it."""
        kept = self._kept_alive
        kept.append(CellType())  # nothing else holds it, so it shows how many references are ours
        self._holders.set(kept[-1], {})
        counts = list(map(sys.getrefcount, kept))
        ours = counts[-1]
        for n in reversed(range(len(kept))):
            if counts[n] <= ours or n < len(counts) - _MOST_KEPT_ALIVE:
                self._holders.remove(kept.pop(n))


table = Table()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(table, "lock", threading.RLock()))


class Substitution:
    """An editor that puts first values into one graph."""

    def __init__(self, only: set[Ident] | None = None) -> None:
        self._only = only
        self.made: dict[Ident, Overlooked] = {}
        self._refused: set[Ident] = set()

    def __call__(self, node: Node, subject: Any) -> None:
        if node.kind in WHOLE_OBJECTS and id(subject) not in table.by_id:
            return
        if table.by_id and node.labels and not node.keyed:
            for position, variable in reversed(list(variables(node, subject))):
                if variable.ident[0] in table.by_id and (found := self.applies_to(variable)):
                    found.put_into(node, position)

    def applies_to(self, variable: Variable) -> Overlooked | None:
        ident = variable.ident
        if ident in self.made or ident in self._refused:
            return self.made.get(ident)
        found = table.find(variable)
        if found is None or found.disproved:
            return None
        if self._only is not None:
            usable = ident in self._only
        else:
            usable = found.is_untouched(variable)
            if not usable:
                table.forget(variable)
        if not usable:
            self._refused.add(ident)
            return None
        self.made[ident] = found
        return found
