"""Runs a hook as a Python function starts.

The function stays the same object and gains no frame, so it does not matter who holds it already,
how it is pickled, or how far up the stack its warnings point.
"""

from __future__ import annotations

import dis
import functools
import sys
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType
from typing import Any

from ..tables import ById

Hook = Callable[[FrameType], None]

_hooks: ById[Hook] = ById()  # by the code's identity: equal code may be another function's


def on_entry(function: Any, hook: Hook) -> None:
    if type(function) is FunctionType and _hooks.get(function.__code__) is None:
        code = _arrange(function)
        _hooks.set(code, hook)


if sys.version_info >= (3, 12):
    _peeks: ById[Callable[[FrameType], bool]] = ById()

    def new_tool() -> int:
        # 0, 1, 2 and 5 are meant for debuggers, coverage, profilers and optimisers.
        tool = next(tool for tool in (4, 3, 5, 2, 1, 0) if sys.monitoring.get_tool(tool) is None)
        sys.monitoring.use_tool_id(tool, "fingerprint")
        return tool

    @functools.cache
    def _tool() -> int:
        tool = new_tool()
        sys.monitoring.register_callback(tool, sys.monitoring.events.PY_START, _started)
        return tool

    def peek(code: CodeType, hook: Callable[[FrameType], bool]) -> None:
        """A hook that goes once it returns false, and that yields to any other."""
        if _peeks.get(code) is None:
            _peeks.set(code, hook)
            _listen(code)

    def _started(code: CodeType, offset: int, ended: Any = sys.is_finalizing) -> None:
        if ended():  # and this module's globals may be gone
            return
        if hook := _hooks.values.get(id(code)):
            hook(sys._getframe(1))
        elif (peeking := _peeks.get(code)) and not peeking(sys._getframe(1)):
            _peeks.remove(code)
            sys.monitoring.set_local_events(_tool(), code, 0)

    def _listen(code: CodeType) -> CodeType:
        sys.monitoring.set_local_events(_tool(), code, sys.monitoring.events.PY_START)
        return code

    def _arrange(function: FunctionType) -> CodeType:
        return _listen(function.__code__)

else:

    class _Prologue:
        """Python 3.11 has no `sys.monitoring`, so the code begins with `-prologue`."""

        def __neg__(self) -> None:
            frame = sys._getframe(1)
            if hook := _hooks.values.get(id(frame.f_code)):
                hook(frame)

    def _arrange(function: FunctionType) -> CodeType:
        code = function.__code__
        high, low = divmod(len(code.co_consts), 256)
        steps = [("EXTENDED_ARG", high), ("LOAD_CONST", low), ("UNARY_NEGATIVE", 0), ("POP_TOP", 0)]
        prologue = b"".join(bytes([dis.opmap[name], argument]) for name, argument in steps)
        start = next(i.offset for i in dis.get_instructions(code) if i.opname == "RESUME") + 2
        # An entry of the line table: its form 13 has no columns, and the line moves by 0.
        on_first_line = bytes([0x80 | (13 << 3) | (len(steps) - 1), 0])
        # Jumps are relative, so only the two tables have to move.
        function.__code__ = code.replace(
            co_code=code.co_code[:start] + prologue + code.co_code[start:],
            co_consts=(*code.co_consts, _Prologue()),
            co_stacksize=code.co_stacksize + 1,
            co_linetable=on_first_line + code.co_linetable,
            co_exceptiontable=_moved_handlers(code, len(steps)),
        )
        return function.__code__

    def _moved_handlers(code: CodeType, by: int) -> bytes:
        table = bytearray()
        for handler in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
            start, end, target = handler.start // 2, handler.end // 2, handler.target // 2
            fields = start + by, end - start, target + by, handler.depth << 1 | handler.lasti
            entry = bytearray().join(map(_varint, fields))
            entry[0] |= 0x80
            table += entry
        return bytes(table)

    def _varint(number: int) -> bytes:
        """Six bits to a byte, highest first. 0x40 says that more follow."""
        groups = [number & 0x3F]
        while number := number >> 6:
            groups.insert(0, 0x40 | number & 0x3F)
        return bytes(groups)
