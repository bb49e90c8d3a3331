"""Stretches of code to be told about, and which threads want that now."""

from __future__ import annotations

import dis
import os
import threading
from types import CodeType
from typing import Any, NamedTuple, Protocol

from ..tables import ById

REVIEW_AFTER = 1000  # events


class Probe(Protocol):
    """Equal probes are one."""

    @property
    def code(self) -> CodeType: ...

    @property
    def steps(self) -> range | frozenset[int] | None:
        """The numbers of its instructions, or None for the whole function."""

    @property
    def is_wanted(self) -> bool: ...

    @property
    def must_finish(self) -> bool:
        """Whether tracing goes on from `enter` to `leave`, even if nothing else needs it."""

    def enter(self) -> Any:
        """A token for `leave`."""

    def leave(self, token: Any, result: Any) -> None:
        """`result` is what is returned, or None. It is ABSENT at an `await` or an exception."""


by_code: dict[int, dict[Probe, int]] = {}  # by the id of their code, with how often each is set
changing = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=changing.acquire, after_in_parent=changing.release, after_in_child=changing.release
    )


class Holder:
    """A reason to trace a thread."""

    is_traced = True  # it may stop being so at any time

    def spend(self, events: int) -> None:
        """It is told what tracing has cost."""


class Traced:
    """One thread. A subclass has the means to trace it."""

    def __init__(self) -> None:
        self.holders: dict[Holder, int] = {}
        self.events = 0

    def start(self) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def hold(self, holder: Holder) -> None:
        self.holders[holder] = self.holders.get(holder, 0) + 1
        self.start()

    def release(self, holder: Holder) -> None:
        if (count := self.holders.pop(holder, 0)) > 1:
            self.holders[holder] = count - 1
        if not self.holders:
            self.stop()

    def review(self) -> None:
        self.events = 0
        for holder in list(self.holders):
            holder.spend(REVIEW_AFTER)
            if not holder.is_traced:
                self.holders.pop(holder, None)
        if not self.holders:
            self.stop()


class Passage(Holder):
    """One frame's way through the probes on its code."""

    def __init__(self, thread: Traced, probes: list[Probe]) -> None:
        self._thread, self._probes = thread, probes
        self.entered: dict[int, Any] = {}  # tokens, by the position of their probes

    def move_to(self, number: int) -> None:
        inside = [probe.steps is None or number in probe.steps for probe in self._probes]
        for position in list(self.entered):
            if not inside[position]:
                self._leave(position, None)
        for position, probe in enumerate(self._probes):
            if inside[position] and position not in self.entered:
                self.entered[position] = probe.enter()
                if probe.must_finish:
                    self._thread.hold(self)

    def end(self, result: Any) -> None:
        for position in list(self.entered):
            self._leave(position, result)

    def _leave(self, position: int, result: Any) -> None:
        probe = self._probes[position]
        probe.leave(self.entered.pop(position), result)
        if probe.must_finish:
            self._thread.release(self)


class Instruction(NamedTuple):
    number: int
    line: int | None
    returns: bool


_instructions: ById[dict[int, Instruction]] = ById()


def instructions_of(code: CodeType) -> dict[int, Instruction]:
    """By offset. An instruction with a long argument is announced at its prefix."""
    found = _instructions.get(code)
    if found is None:
        found, prefixes = {}, []
        for number, step in enumerate(dis.get_instructions(code)):
            prefixes.append(step.offset)
            if step.opname != "EXTENDED_ARG":
                line = step.positions.lineno if step.positions else None
                known = Instruction(number, line, step.opname.startswith("RETURN_"))
                found |= dict.fromkeys(prefixes, known)
                prefixes = []
        _instructions.set(code, found)
    return found
