"""A file that project code names first in a call to a library is an input. Needs Python 3.12.

Each function is looked at once, as it first starts, and only the project's report their calls.
A call that keeps getting other things than paths stops reporting until the next watch begins, so
a hot loop soon runs at full speed.
"""

from __future__ import annotations

import functools
import math
import os
import sys
from collections.abc import Sequence
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodType
from typing import Any

from ..origins.libraries import (
    OURSELVES,
    STANDARD,
    Library,
    library_of_module,
    library_of_namespace,
)
from . import entries, mentions, places
from .context import live
from .reporting import Reporter, notice
from .taps import StandIn, arguments_of

_PATIENCE = 256  # calls without a path, from one place in the code
_OUR_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")

CallSite = tuple[int, int]  # the identity of some code, and an offset in it
_calls_left: dict[CallSite, float] = {}


def _is_library(library: Library | None) -> bool:
    return library is not None and library is not STANDARD and library is not OURSELVES


def _may_read_unseen(function: Any) -> bool:
    """What the project and the standard library read is seen, and so is what a tap follows."""
    cls = type(function)
    if cls is MethodType:
        return _may_read_unseen(function.__func__)
    if cls is functools.partial:
        return _may_read_unseen(function.func)
    if cls is FunctionType:
        return _is_library(library_of_namespace(function.__globals__))
    if cls is StandIn:
        return False
    if cls is BuiltinFunctionType:
        if function.__module__ is None and function.__self__ is None:  # as OpenCV's are
            return True
        module = function.__module__ or type(function.__self__).__module__
    elif issubclass(cls, type):
        module = function.__module__
    else:
        module = cls.__module__
    return str(module).startswith("ctypes") or _is_library(library_of_module(module))


def _given(reporter: Reporter, site: CallSite, function: Any, values: Sequence[Any]) -> None:
    if not reporter.caller.frames and (function is None or _may_read_unseen(function)):
        _calls_left[site] = math.inf
        # Code is keyed as code, and `__file__` is a string too.
        mentions.report(reporter, [n for n in mentions.files_named(values) if n[-3:] != ".py"])


def _is_promising(site: CallSite, function: Any, first: Any, frame: FrameType | None) -> bool:
    """Reports a file, or a list of them. False once this call has gone long without one."""
    if type(first) is bytes and len(first) <= mentions.LONGEST_NAME:
        first = first.decode(errors="surrogateescape")
    values = first if type(first) in (list, tuple) else (first,)
    if mentions.files_named(values[:1], depth=0):
        notice(_given, frame, site, function, values)
    left = _calls_left[site] = _calls_left.get(site, _PATIENCE) - 1
    return left > 0


def _may_be_project(code: CodeType) -> bool:
    """By its file alone, since this is asked in the middle of any import."""
    file = code.co_filename
    return not places.is_installed(file) and not file.startswith(("<frozen", _OUR_FOLDER))


if sys.version_info >= (3, 12):
    _CALL, _DISABLE = sys.monitoring.events.CALL, sys.monitoring.DISABLE
    _tool = -1
    _resting: dict[int, CodeType] = {}  # project code, some of whose calls no longer report

    def install() -> None:
        global _tool
        _tool = entries.new_tool()
        sys.monitoring.register_callback(_tool, sys.monitoring.events.PY_START, _first_start)
        sys.monitoring.register_callback(_tool, _CALL, _calling)
        sys.monitoring.set_events(_tool, sys.monitoring.events.PY_START)

    def resume() -> None:
        """For when a watch begins."""
        _calls_left.clear()
        for code in list(_resting.values()):
            _resting.pop(id(code), None)
            sys.monitoring.set_local_events(_tool, code, 0)
            sys.monitoring.set_local_events(_tool, code, _CALL)

    def _first_start(code: CodeType, offset: int, ended: Any = sys.is_finalizing) -> object:
        if ended():  # and this module's globals may be gone
            return None
        if _may_be_project(code):
            sys.monitoring.set_local_events(_tool, code, _CALL)
        return _DISABLE

    def _calling(
        code: CodeType, offset: int, function: Any, first: Any, ended: Any = sys.is_finalizing
    ) -> object:
        if ended():
            return None
        if live:
            if type(function) is FunctionType and "." in function.__qualname__:
                _follow_method(function.__code__)
            if _is_promising((id(code), offset), function, first, sys._getframe(1)):
                return None
        _resting[id(code)] = code
        return _DISABLE

    def _follow_method(code: CodeType) -> None:
        """The event gives a method's `self`, so the next argument is taken from its frame."""
        if "-packages" in code.co_filename and not code.co_filename.startswith(_OUR_FOLDER):
            entries.peek(code, _method_entered)

    def _method_entered(frame: FrameType) -> bool:
        code, above, first = frame.f_code, frame.f_back, None
        if live and above and _may_be_project(above.f_code):
            given = arguments_of(frame).positional
            # A decorator's `*args` begin with `self`.
            first = next(iter(given if code.co_argcount else given[1:]), None)
        return _is_promising((id(code), -1), None, first, above)

else:

    def install() -> None:
        """Python 3.11 shows no arguments, and has the table of readers alone."""

    def resume() -> None:
        pass
