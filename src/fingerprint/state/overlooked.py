"""The variables that this process keys as it first found them, for every cached function."""

from __future__ import annotations

import copy
import operator
import os
import sys
import threading
from collections.abc import Callable, Collection
from types import CellType, CodeType, FunctionType
from typing import Any

from xxhash import xxh3_128_digest

from ..hashing import kinds
from ..hashing.graph import build
from ..hashing.node import Deferred, IfReadable, Node
from ..hashing.scalars import SCALARS, encode
from ..rules.databases import rows_changed_through
from ..rules.generators import moves_when_used
from ..rules.reading import ABSENT, state_of
from ..tables import ById
from .first_use import may_have_changed
from .proofs import Kind, Proof, is_empty, tallies_for
from .survey import Ident, is_narrow, nodes_below
from .variables import HOLDERS, WHOLE_OBJECTS, Variable, captured, variables

_MOST_KEPT_ALIVE = 4096
# For each: a function, the name of a variable that it captures, and that variable's first value.
FirstCounts = list[tuple[FunctionType, str, Any]]


def digest_now(value: Any) -> bytes:
    """Changes when the value does. It is no key: what cannot be read counts by its address."""
    graph = build([value], ordered=True, lenient=True)
    if not graph.errors:
        return graph.root.digest
    unread = (node.source for node in nodes_below([graph.root]) if node.kind == kinds.UNREADABLE)
    return graph.root.digest + encode(sum(map(rows_changed_through, unread)))


def checksum(values: list[Any]) -> bytes:
    """As `digest_now`, at the speed of C for plain data and arrays. It holds in one process."""
    try:
        return xxh3_128_digest(encode(values))
    except ValueError:
        return digest_now(values)


def is_fixed(value: Any) -> bool:
    cls = type(value)
    return cls in SCALARS or (cls in (tuple, frozenset) and all(map(is_fixed, value)))


class _Left:
    digest = b""  # of what a lazy load has loaded, or of the values in a memo that could change


class _LeftPerThread(_Left, threading.local):
    pass


class Overlooked:
    """One variable. It holds no reference to an object that has the variable."""

    def __init__(self, proof: Proof) -> None:
        self.kind, self.basis = proof.kind, proof.basis
        self.code: frozenset[CodeType] = proof.code
        self.inputs: Any = None  # what was read to fill it
        self.is_own = proof.variable.get() is not ABSENT
        self.first = proof.variable.seen()
        if issubclass(type(self.first), (list, dict)):
            self.first = copy.copy(self.first)
        self.disproved = False  # a call was seen to do more to it
        self.withdrawals: list[Callable[[], Any]] = []  # of the first entries that rest on it
        self.running = self.started = 0  # calls that may fill it
        # What calls have left in it.
        self._keys = list(self.first) if self.kind is Kind.MEMO else []
        self._values = list(self.first.values()) if self.kind is Kind.MEMO else []
        self._known = len(self._keys)
        self._mutable: list[int] = []
        is_per_thread = self.kind is Kind.LAZY and proof.variable.is_per_thread
        self._left = _LeftPerThread() if is_per_thread else _Left()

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

    def take_in(self, variable: Variable, operators: Collection[str]) -> bool:
        """Note what a call has added. False if it did more than add."""
        value = variable.seen()
        if self.kind is Kind.WRITE_ONLY:
            return bool(tallies_for(value))  # `total += array` makes no count
        if not self._holds(value, True):
            return False
        if self.kind is Kind.LAZY:
            if not self._left.digest and value is not self.first:
                self._left.digest = digest_now(value)
                return not _may_have_changed(value, operators)
            return True
        count, now = len(self._keys), dict.copy(value)
        if len(now) > count:
            self._keys, self._values = list(now), list(now.values())
            added = [n for n in range(count, len(now)) if not is_fixed(self._values[n])]
            if added:
                self._mutable += added
                self._left.digest = self._digest_of_mutable()
            return not any(_may_have_changed(self._values[n], operators) for n in added)
        return True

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


def _may_have_changed(value: Any, operators: Collection[str]) -> bool:
    """A variable can still count as ordinary state, so a library's object is looked into too."""
    parts = () if issubclass(type(value), type) else state_of(value).values()
    return may_have_changed(value, operators) or any(map(moves_when_used, map(type, parts)))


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
