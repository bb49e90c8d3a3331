"""Hears when running code enters and leaves a few chosen instructions.

A thread is traced only while a `Follower` needs that. A debugger or a coverage tool that traces it
already goes on getting its events.
"""

from __future__ import annotations

import concurrent.futures.thread
import contextlib
import contextvars
import dis
import functools
import os
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from types import CodeType, FrameType
from typing import Any, NamedTuple, Protocol

from ..inputs.taps import wrap
from ..rules.reading import ABSENT
from ..tables import ById

_REVIEW_AFTER = 1000  # events


class Probe(Protocol):
    """Equal probes are one."""

    @property
    def code(self) -> CodeType: ...

    @property
    def steps(self) -> range | frozenset[int] | None:
        """The numbers of its instructions, or None for the whole function."""

    @property
    def must_finish(self) -> bool:
        """Whether tracing goes on from `enter` to `leave`, even if no follower needs it."""

    def enter(self) -> Any:
        """A token for `leave`."""

    def leave(self, token: Any, result: Any) -> None:
        """`result` is what is returned, or None. It is ABSENT at an `await` or an exception."""


class Follower:
    """Follows the code in its `with` block, and the tasks and threads that it hands work to."""

    is_traced = False  # it may stop being so at any time

    def __enter__(self) -> Any:
        _followers.set((*_followers.get(), self))
        self._thread = _local.thread
        if self.is_traced:
            self._thread.hold(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _followers.set(tuple([other for other in _followers.get() if other is not self]))
        if self in self._thread.holders:
            self._thread.release(self)

    def spend(self, events: int) -> None:
        """It is told what tracing has cost."""


_followers: contextvars.ContextVar[tuple[Follower, ...]]
_followers = contextvars.ContextVar("followers", default=())
followers = _followers.get

_probes: dict[int, dict[Probe, int]] = {}  # by the id of their code, with how often each is set
_changing = threading.RLock()


@contextlib.contextmanager
def probing(probes: Sequence[Probe]) -> Iterator[None]:
    with _changing:
        for probe in probes:
            counts = _probes.setdefault(id(probe.code), {})
            counts[probe] = counts.get(probe, 0) + 1
    try:
        yield
    finally:
        with _changing:
            for probe in probes:
                counts = _probes[id(probe.code)]
                counts[probe] -= 1
                if not counts[probe]:
                    del counts[probe]
                if not counts:
                    del _probes[id(probe.code)]


class _Thread:
    def __init__(self) -> None:
        self.holders: dict[Any, int] = {}  # followers, and frames that are inside a probe
        self.theirs: Any = None  # the tracer that was there
        self.events = 0
        self.tracer = self._on_call

    def hold(self, holder: Any) -> None:
        self.holders[holder] = self.holders.get(holder, 0) + 1
        if sys.gettrace() is not self.tracer and len(self.holders) == 1:
            self.theirs = sys.gettrace()
            sys._getframe().f_trace_opcodes = True  # or else Python 3.12 never sends those events
            sys.settrace(self.tracer)

    def release(self, holder: Any) -> None:
        if (count := self.holders.pop(holder, 0)) > 1:
            self.holders[holder] = count - 1
        self._stop_if_idle()

    def _stop_if_idle(self) -> None:
        if not self.holders and sys.gettrace() is self.tracer:
            sys.settrace(self.theirs)

    def review(self) -> None:
        self.events = 0
        for holder in list(self.holders):
            if isinstance(holder, Follower):
                holder.spend(_REVIEW_AFTER)
                if not holder.is_traced:
                    del self.holders[holder]
        self._stop_if_idle()

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        local = None
        if self.theirs:
            local = self.theirs(frame, event, argument)
            sys.settrace(self.tracer)  # coverage's tracer puts itself back whenever it is called
        if probes := _probes.get(id(frame.f_code)):
            local = _Frame(self, list(probes), local)(frame, event, argument)
        self.events += 1
        if self.events >= _REVIEW_AFTER:
            self.review()
        return local


class _Local(threading.local):
    def __init__(self) -> None:
        self.thread = _Thread()


_local = _Local()


class _Instruction(NamedTuple):
    number: int
    line: int | None
    returns: bool


_instructions: ById[dict[int, _Instruction]] = ById()


def _instructions_of(code: CodeType) -> dict[int, _Instruction]:
    """By offset. An instruction with a long argument is announced at its prefix."""
    found = _instructions.get(code)
    if found is None:
        found, prefixes = {}, []
        for number, step in enumerate(dis.get_instructions(code)):
            prefixes.append(step.offset)
            if step.opname != "EXTENDED_ARG":
                line = step.positions.lineno if step.positions else None
                known = _Instruction(number, line, step.opname.startswith("RETURN_"))
                found |= dict.fromkeys(prefixes, known)
                prefixes = []
        _instructions.set(code, found)
    return found


@functools.lru_cache(maxsize=256)
def _lines_of(code: CodeType, ident: int, steps: Collection[int]) -> frozenset[int | None]:
    """`ident` tells equal code on other lines apart."""
    return frozenset(i.line for i in _instructions_of(code).values() if i.number in steps)


class _Frame:
    """The tracer of one frame. It hears of single instructions only on the lines of its probes."""

    def __init__(self, thread: _Thread, probes: list[Probe], theirs: Any) -> None:
        self._thread, self._probes, self._theirs = thread, probes, theirs
        code = probes[0].code
        self._instructions = _instructions_of(code)
        self._lines = {n for p in probes for n in _lines_of(code, id(code), p.steps or ())}
        self._entered: dict[int, Any] = {}  # tokens, by the position of their probes

    def __call__(self, frame: FrameType, event: str, argument: Any) -> _Frame:
        if self._theirs and event not in ("call", "opcode"):
            self._theirs = self._theirs(frame, event, argument) or self._theirs
        if event in ("call", "line"):
            frame.f_trace_opcodes = frame.f_lineno in self._lines
        step = self._instructions.get(frame.f_lasti)
        if event == "return":
            for position in list(self._entered):
                self._leave(position, argument if step and step.returns else ABSENT)
        elif step:
            self._move_to(step.number)
        self._thread.events += 1
        return self

    def _move_to(self, number: int) -> None:
        inside = [probe.steps is None or number in probe.steps for probe in self._probes]
        for position in list(self._entered):
            if not inside[position]:
                self._leave(position, None)
        for position, probe in enumerate(self._probes):
            if inside[position] and position not in self._entered:
                self._entered[position] = probe.enter()
                if probe.must_finish:
                    self._thread.hold(self)

    def _leave(self, position: int, result: Any) -> None:
        probe = self._probes[position]
        probe.leave(self._entered.pop(position), result)
        if probe.must_finish:
            self._thread.release(self)


@contextlib.contextmanager
def following(around: tuple[Follower, ...]) -> Iterator[None]:
    """Code in this block works for these followers, which were entered elsewhere."""
    thread, traced = _local.thread, [follower for follower in around if follower.is_traced]
    token = _followers.set(around)
    for follower in traced:
        thread.hold(follower)
    try:
        yield
    finally:
        for follower in traced:
            thread.release(follower)
        _followers.reset(token)


def _carry(method: Callable[..., None], worker: Any, /, *args: Any, **kwargs: Any) -> None:
    """A new thread, or an executor's task, works for the followers of the code that makes it."""
    method(worker, *args, **kwargs)
    around = _followers.get()
    # An executor's own thread outlives the task that it was started for.
    if around and kwargs.get("target") is not concurrent.futures.thread._worker:
        run = worker.run

        def carried(*args: Any) -> Any:
            vars(worker).pop("run", None)  # or a cycle would keep it alive
            with following(around):
                return run(*args)

        worker.run = carried


@functools.cache
def follow_threads() -> None:
    wrap(concurrent.futures.thread._WorkItem, "__init__")(_carry)
    wrap(threading.Thread, "__init__")(_carry)


def _after_fork() -> None:
    global _changing
    _changing = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
