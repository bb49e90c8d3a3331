"""The key of one call, and the check that its inputs held still while it ran."""

from __future__ import annotations

import contextlib
import copy
import os
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest

from ..hashing import kinds
from ..hashing.graph import Graph, build
from ..hashing.node import Deferred, Node
from ..hashing.scalars import combine
from ..hashing.walk import Scope
from ..rules.files import CONTENT
from .drift import Drift, Run
from .effects import Change, Effects, Verdict, nodes_below


class Slot(NamedTuple):
    """A part of a call's key. With a `drift`, it is state that the call may change."""

    label: str
    value: Any
    drift: Drift | None = None


class Call:
    def __init__(self, name: str, slots: list[Slot]) -> None:
        self.name, self.slots = name, slots
        self.verdict = Verdict(Change.UNREAD)  # on what changed while it ran
        drifts = {n: slot.drift for n, slot in enumerate(slots) if slot.drift}
        earlier = {n: list(drift.running) for n, drift in drifts.items()}
        # A call may have opened a connection, which need not be read if the state is recognised.
        lenient = any(drift.changed or drift.running for drift in drifts.values())
        self._found = found = self._build(frozenset({CONTENT}), lenient)
        values = found.root.values
        self.effects = Effects(values)
        self._runs: dict[int, tuple[Drift, Run]] = {}
        bases = list(values)
        # Arguments come first, since the rest of the state is remembered for each set of them.
        given = [n for n in found.root.children if n not in drifts or drifts[n].of_argument]
        self._settle([n for n in given if n in drifts], b"", bases, earlier)
        arguments = xxh3_128_digest(b"".join([found.root.own, *(bases[n].digest for n in given)]))
        self._settle([n for n in found.root.children if n not in given], arguments, bases, earlier)
        self.graph = found if bases == values else found._replace(root=_with(found.root, bases))
        if found.errors and any(n.source is not None for n in nodes_below(self.graph.root)):
            raise found.errors[0]
        self.key = self.graph.key

    def _settle(
        self, places: list[int], arguments: bytes, bases: list[Any], earlier: dict[int, list[Run]]
    ) -> None:
        for n in places:
            if drift := self.slots[n].drift:
                run = drift.settle(arguments, bases[n], self.effects, earlier[n])
                self._runs[n], bases[n] = (drift, run), run.base

    def part_digests(self) -> dict[str, str]:
        """A digest for each slot, by which to find a similar call without opening it."""
        return {
            slot.label: (value if type(value) is Node else build(value).root).digest[:8].hex()
            for slot, value in zip(self.slots, self.graph.root.values, strict=True)
        }

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Run the function in here. Afterwards `verdict` says whether the result fits the key."""
        for drift, run in self._runs.values():
            drift.running.append(run)
        try:
            yield
        finally:
            try:
                with _finishing():  # so that the last call to finish is the last to look
                    self._look_again()
            except Exception as error:
                self.verdict = Verdict(
                    Change.OUTSIDE, f"state that can no longer be read ({error})"
                )
            finally:
                for drift, run in self._runs.values():
                    drift.running.remove(run)

    def _look_again(self) -> None:
        now = self._build(self._found.revealed, True).root.values
        for n in self._found.root.children:
            before, after = self._found.root.values[n], now[n]
            if before.digest != after.digest:
                verdict = self.effects.judge(before, after, self.slots[n].label)
                if n in self._runs:
                    drift, run = self._runs[n]
                    drift.leave(run, after, verdict.change)
                self.verdict = max(self.verdict, verdict)

    def _build(self, revealed: frozenset[str], lenient: bool) -> Graph:
        root = Deferred(_call, self.slots)
        return build(root, ordered=True, name=self.name, revealed=revealed, lenient=lenient)


def _with(root: Node, values: list[Any]) -> Node:
    twin = copy.copy(root)
    twin.values = values
    twin.digest = combine(twin, [values[n].digest for n in twin.children])
    return twin


def _call(slots: list[Slot], detail: None, scope: Scope) -> Node:
    return Node(kinds.CALL, [slot.value for slot in slots], labels=[slot.label for slot in slots])


_locks: dict[int, threading.RLock] = {}


def _finishing() -> threading.RLock:
    """A lock of this process. One inherited through fork may be held for ever."""
    return _locks.setdefault(os.getpid(), threading.RLock())
