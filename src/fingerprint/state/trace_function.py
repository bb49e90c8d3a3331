"""Runs probes on Python 3.11, which has only `sys.settrace`. That slows all code in the thread.

A debugger or a coverage tool that traces the thread already goes on getting its events.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
from collections.abc import Collection
from types import CodeType, FrameType
from typing import Any

from ..rules.reading import ABSENT
from .probes import REVIEW_AFTER, Passage, Probe, Traced, by_code, instructions_of

# `sys.settrace` raises while another thread is in it, and an audit hook lets one in.
_setting = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_setting.acquire, after_in_parent=_setting.release, after_in_child=_setting.release
    )


class _Thread(Traced):
    def __init__(self) -> None:
        super().__init__()
        self._theirs: Any = None  # the tracer that was there
        self._tracer, self._is_on = self._on_call, False

    def start(self) -> None:
        if not self._is_on and sys.gettrace() is not self._tracer:
            self._theirs, self._is_on = sys.gettrace(), True
            with _setting:
                sys.settrace(self._tracer)

    def stop(self) -> None:
        self._is_on = False
        if sys.gettrace() is self._tracer:
            with _setting:
                sys.settrace(self._theirs)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        local = None
        if self._theirs:
            local = self._theirs(frame, event, argument)
            with _setting:  # coverage's tracer puts itself back whenever it is called
                sys.settrace(self._tracer)
        if probes := by_code.get(id(frame.f_code)):
            local = _Frame(self, list(probes), frame.f_code, local)(frame, event, argument)
        self.events += 1
        if self.events >= REVIEW_AFTER:
            self.review()
        return local


class _Local(threading.local):
    def __init__(self) -> None:
        self.thread: Traced = _Thread()


local = _Local()


def probes_changed(code: CodeType) -> None:
    """Nothing to do: each frame looks for its probes as it starts."""


class _Frame:
    """The tracer of one frame. It hears of single instructions only on the lines of its probes."""

    def __init__(self, thread: Traced, probes: list[Probe], code: CodeType, theirs: Any) -> None:
        self._thread, self._passage, self._theirs = thread, Passage(thread, probes), theirs
        self._instructions = instructions_of(code)
        self._lines = {n for p in probes for n in _lines_of(code, id(code), p.steps or ())}

    def __call__(self, frame: FrameType, event: str, argument: Any) -> _Frame:
        if self._theirs and event not in ("call", "opcode"):
            self._theirs = self._theirs(frame, event, argument) or self._theirs
        if event in ("call", "line"):
            frame.f_trace_opcodes = frame.f_lineno in self._lines
        step = self._instructions.get(frame.f_lasti)
        if event == "return":
            frame.f_trace_opcodes = False
            self._passage.end(argument if step and step.returns else ABSENT)
        elif step:
            self._passage.move_to(step.number)
        self._thread.events += 1
        if self._thread.events >= REVIEW_AFTER:
            self._thread.review()
        return self


@functools.lru_cache(maxsize=256)
def _lines_of(code: CodeType, ident: int, steps: Collection[int]) -> frozenset[int | None]:
    """`ident` tells equal code on other lines apart."""
    return frozenset(i.line for i in instructions_of(code).values() if i.number in steps)
