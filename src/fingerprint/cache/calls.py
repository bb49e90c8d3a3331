"""The key of one call, which state that the call itself changes does not move."""

from __future__ import annotations

import contextlib
import copy
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..hashing.graph import Graph, build
from ..hashing.node import Deferred, Node
from ..hashing.scalars import combine
from ..hashing.walk import Scope
from ..rules.files import CONTENT
from .effects import Effects, edited_file, nodes_below

_REVEALED = frozenset({CONTENT})
_MOST_REMEMBERED = 256


class Drift:
    """Remembers the state that calls left behind, and the state that they were keyed by.

    Only a whole state is recognised. Any change from outside gives another state, which then
    counts as it is, with the call's own changes in it.
    """

    def __init__(self, per_call: bool = False) -> None:
        self.per_call = per_call  # recognise it only for a call with the same arguments
        self.left: dict[bytes, tuple[bytes, Node]] = {}
        self.running: list[tuple[bytes, Node, Node, Effects]] = []

    def __getstate__(self) -> dict[str, Any]:
        left = {
            scope: (digest, Node(base.kind, digest=base.digest))
            for scope, (digest, base) in list(self.left.items())
        }
        return {"per_call": self.per_call, "left": left, "running": []}

    def settle(self, scope: bytes, now: Node, earlier: Sequence[Any]) -> Node:
        """The node to key by. `earlier` are the calls that were running as hashing began."""
        digest, base = self.left.get(scope, (b"", now))
        if digest == now.digest:
            return base
        for other, before, base, effects in (*earlier, *self.running):
            if other == scope and effects.outside_change(before, now) is None:
                return base
        return now

    def leave(self, scope: bytes, after: Node, base: Node) -> None:
        if len(self.left) >= _MOST_REMEMBERED:
            self.left.clear()
        self.left[scope] = after.digest, base


class Slot(NamedTuple):
    """A part of a call's key. With a `drift`, it is state that the call may change."""

    label: str
    value: Any
    drift: Drift | None = None


class Call:
    def __init__(self, name: str, slots: list[Slot]) -> None:
        self.name, self.slots = name, slots
        self.doubt: str | None = None  # what changed from outside while it ran
        earlier = [slot.drift and list(slot.drift.running) for slot in slots]
        lenient = any(slot.drift and (slot.drift.left or slot.drift.running) for slot in slots)
        found = _build(name, slots, _REVEALED, lenient)
        self._before = found.root.values
        self._revealed = found.revealed
        fixed = [v for v, slot in zip(self._before, slots, strict=True) if not slot.drift]
        self._scope = found.root.own + b"".join(v.digest for v in fixed if type(v) is Node)
        bases = list(self._before)
        for n, slot in enumerate(slots):
            if slot.drift and type(bases[n]) is Node:
                bases[n] = slot.drift.settle(self._scope_of(slot.drift), bases[n], earlier[n] or ())
        self.graph = (
            found if bases == self._before else found._replace(root=_with(found.root, bases))
        )
        if found.errors and any(
            node.source is not None and node.kind == "unreadable"
            for node in nodes_below(self.graph.root)
        ):
            raise found.errors[0]
        self.key = self.graph.key

    def _scope_of(self, drift: Drift) -> bytes:
        return self._scope if drift.per_call else b""

    def part_digests(self) -> dict[str, str]:
        """A digest for each slot, by which to find a similar call without opening it."""
        root = self.graph.root
        return {
            slot.label: (value if type(value) is Node else build(value).root).digest[:8].hex()
            for slot, value in zip(self.slots, root.values, strict=True)
        }

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Run the function in here. Afterwards `doubt` says whether the result fits the key."""
        state = [
            (slot, before, base)
            for slot, before, base in zip(
                self.slots, self._before, self.graph.root.values, strict=True
            )
            if slot.drift and type(before) is Node
        ]
        effects = Effects([before for _, before, _ in state])
        marks = [
            (s.drift, (self._scope_of(s.drift), b, base, effects))
            for s, b, base in state
            if s.drift
        ]
        for drift, mark in marks:
            drift.running.append(mark)
        try:
            yield
        finally:
            try:
                with _finishing():  # so that the last call to finish is the last to look
                    self._look_again(state, effects)
            except Exception as error:
                self.doubt = f"state that can no longer be read ({error})"
            finally:
                for drift, mark in marks:
                    drift.running.remove(mark)

    def _look_again(self, state: list[tuple[Slot, Node, Node]], effects: Effects) -> None:
        now = _build(self.name, [slot for slot, _, _ in state], self._revealed, True).root.values
        for (slot, before, base), after in zip(state, now, strict=True):
            if slot.drift and after.digest != before.digest:
                if (outside := effects.outside_change(before, after)) is None:
                    slot.drift.leave(self._scope_of(slot.drift), after, base)
                self.doubt = self.doubt or outside
        for slot, before in zip(self.slots, self._before, strict=True):
            self.doubt = self.doubt or (None if slot.drift else edited_file(before))


_locks: dict[int, threading.RLock] = {}


def _finishing() -> threading.RLock:
    """A lock of this process. One inherited through fork may be held for ever."""
    return _locks.setdefault(os.getpid(), threading.RLock())


def _build(name: str, slots: list[Slot], revealed: frozenset[str], lenient: bool) -> Graph:
    return build(
        Deferred(_call, slots), ordered=True, name=name, revealed=revealed, lenient=lenient
    )


def _call(slots: list[Slot], detail: None, scope: Scope) -> Node:
    return Node("call", [slot.value for slot in slots], labels=[slot.label for slot in slots])


def _with(root: Node, values: list[Any]) -> Node:
    twin = copy.copy(root)
    twin.values = values
    twin.digest = combine(twin, [values[n].digest for n in twin.children])
    return twin
