"""Runs probes from Python 3.12 on, where `sys.monitoring` leaves all other code at full speed."""

from __future__ import annotations

import functools
import sys
import threading
from types import CodeType, FrameType
from typing import Any

from ..bytecode.shapes import shapes_of
from ..rules.reading import ABSENT
from ..tables import ById
from .probes import REVIEW_AFTER, Passage, Traced, by_code, changing, instructions_of

_monitoring: Any = getattr(sys, "monitoring", None)
_MARGIN = 3  # instructions after a stretch, some of which the interpreter may skip

_waiting: dict[int, CodeType] = {}  # probed code that no thread has had traced yet
_watched: dict[int, CodeType] = {}
_offsets: ById[dict[int, int]] = ById()


class _Thread(Traced):
    def __init__(self) -> None:
        super().__init__()
        self.passages: dict[FrameType, Passage] = {}  # of the frames that are inside a probe

    def start(self) -> None:
        for ident in list(_waiting):
            if code := _waiting.pop(ident, None):
                _watch(code)

    def stop(self) -> None:
        self.passages.clear()

    def review(self) -> None:
        super().review()
        for ident, code in list(_watched.items()):
            if not any(probe.is_wanted for probe in list(by_code.get(ident, ()))):
                _unwatch(code)


class _Local(threading.local):
    def __init__(self) -> None:
        self.thread = _Thread()


local = _Local()


def probes_changed(code: CodeType) -> None:
    if id(code) in by_code:
        _waiting[id(code)] = code
    else:
        _waiting.pop(id(code), None)
        _unwatch(code)


def _watch(code: CodeType) -> None:
    events = _monitoring.events
    wanted = events.PY_START | events.PY_RETURN | events.PY_YIELD
    if any(probe.steps is not None for probe in list(by_code.get(id(code), ()))):
        wanted |= events.INSTRUCTION
    _watched[id(code)] = code
    # Python loses these events when a second tool first turns up on the code, so one does so now.
    with changing:
        tool, second = _tool(), _free_tool()
        _monitoring.use_tool_id(second, "fingerprint")
        _monitoring.set_local_events(second, code, events.PY_START)
        _monitoring.set_local_events(tool, code, wanted)
        _monitoring.set_local_events(second, code, 0)
        _monitoring.free_tool_id(second)


def _unwatch(code: CodeType) -> None:
    if _watched.pop(id(code), None):
        _monitoring.set_local_events(_tool(), code, 0)


def _free_tool() -> int:
    # 0, 1, 2 and 5 are meant for debuggers, coverage, profilers and optimisers.
    return next(tool for tool in (4, 3, 5, 2, 1, 0) if _monitoring.get_tool(tool) is None)


@functools.cache
def _tool() -> int:
    tool = _free_tool()
    _monitoring.use_tool_id(tool, "fingerprint state")
    events = _monitoring.events
    _monitoring.register_callback(tool, events.PY_START, _on_start)
    _monitoring.register_callback(tool, events.INSTRUCTION, _on_instruction)
    _monitoring.register_callback(tool, events.PY_RETURN, _on_return)
    for event in (events.PY_YIELD, events.PY_UNWIND):
        _monitoring.register_callback(tool, event, _on_break)
    _monitoring.set_events(tool, events.PY_UNWIND)  # it cannot be had for single functions
    return tool


def _offsets_of(code: CodeType) -> dict[int, int]:
    """The numbers of the instructions that are in a stretch that may be probed, or just after."""
    found = _offsets.get(code)
    if found is None:
        shapes = shapes_of(code)
        program = shapes.program
        near = {n for statement in shapes.statements for n in statement.steps}
        near.update(*(fill.steps for fill in shapes.fills))
        for _ in range(_MARGIN):
            near |= {program.handlers[n] for n in near if n in program.handlers}
            near |= {following for n in near for following in program.following[n]}
        steps = instructions_of(code).items()
        found = _offsets.set(code, {at: step.number for at, step in steps if step.number in near})
    return found


def _on_start(code: CodeType, offset: int) -> None:
    _move(sys._getframe(1), -1)


def _on_instruction(code: CodeType, offset: int) -> Any:
    number = _offsets_of(code).get(offset)
    if number is None:
        return _monitoring.DISABLE
    _move(sys._getframe(1), number)
    return None


def _move(frame: FrameType, number: int) -> None:
    thread = local.thread
    if thread.holders:
        passage = thread.passages.pop(frame, None)
        passage = passage or Passage(thread, list(by_code.get(id(frame.f_code), ())))
        passage.move_to(number)
        if passage.entered:
            thread.passages[frame] = passage
    thread.events += 1
    if thread.events >= REVIEW_AFTER:
        thread.review()


def _on_return(code: CodeType, offset: int, result: Any) -> None:
    if passage := local.thread.passages.pop(sys._getframe(1), None):
        passage.end(result)


def _on_break(code: CodeType, offset: int, value: Any) -> None:
    if id(code) in _watched and (passage := local.thread.passages.pop(sys._getframe(1), None)):
        passage.end(ABSENT)
