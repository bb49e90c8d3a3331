"""Whether a random value only says how long to wait."""

from __future__ import annotations

import bisect
import dis
import logging
import random
import sys
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from ..bytecode.operations import Operation, Program
from ..tables import ById

# The functions of libraries that space out retries, by module. Each takes `random` from a global
# variable of that name.
RETRIES = {
    "anthropic._base_client": {"_calculate_retry_timeout"},
    "anthropic.lib._retry": {"jitter"},
    "backoff._jitter": {"full_jitter", "random_jitter"},
    "botocore.retries.standard": {"delay_amount"},
    "botocore.retryhandler": {"delay_exponential"},
    "google.api_core.retry.retry_base": {"exponential_sleep_generator"},
    "openai._base_client": {"_calculate_retry_timeout"},
    "stamina._core": {"_compute_backoff", "_jitter"},
    "tenacity.wait": {"__call__"},
    "urllib3.util.retry": {"get_backoff_time"},
}
_SLEEPERS = frozenset({"time", "asyncio", "anyio", "trio", "gevent"})
_ARITHMETIC = (abs, float, int, max, min, round)
_LOGGING = frozenset({"debug", "info", "warning", "error", "exception"})
_FORMATTING = ("FORMAT_", "CONVERT_VALUE", "BUILD_STRING")
_REFLECTION = frozenset({"eval", "exec", "locals", "vars", "f_locals"})


def is_jitter(frame: FrameType, draw: Any) -> bool:
    """For a frame that is calling `draw`."""
    if frame.f_code.co_name in RETRIES.get(frame.f_globals.get("__name__", ""), ()):
        return True
    # Most draws are turned away here, without decoding anything.
    if not any(near and "sleep" in near.f_code.co_names for near in (frame, frame.f_back)):
        return False
    call = _running_call(frame)
    # Native code in between, such as `map`, could keep the value.
    return bool(call and _value_of(call.inputs[0], frame) is draw and _only_waits(call, frame))


_programs: ById[tuple[Program, list[int], dict[int, Operation]]] = ById()


def _decoded(code: CodeType) -> tuple[Program, list[int], dict[int, Operation]]:
    if (found := _programs.get(code)) is None:
        program = Program(code)
        offsets = [instruction.offset for instruction in dis.get_instructions(code)]
        calls = {op.at: op for op in program.operations if op.name == "call" and op.inputs}
        found = _programs.set(code, (program, offsets, calls))
    return found


def _running_call(frame: FrameType) -> Operation | None:
    _, offsets, calls = _decoded(frame.f_code)
    at = bisect.bisect(offsets, frame.f_lasti) - 1
    if sys.version_info < (3, 12) and frame.f_code.co_code[offsets[at]] == dis.opmap["PRECALL"]:
        at += 1
    return calls.get(at)


def _only_waits(call: Operation, frame: FrameType) -> bool:
    """Whether the call's value goes to a sleep, and otherwise at most to a log."""
    code, waits = frame.f_code, False
    if not _REFLECTION.isdisjoint(code.co_names):
        return False
    seen, todo = set[Operation](), [call]
    while todo:
        value = todo.pop()
        if value in seen:
            continue
        seen.add(value)
        if not value.users:
            return False
        for user in value.users:
            if user.name == "set local" and user.arg not in code.co_cellvars:
                operations = _decoded(code)[0].operations
                todo += (op for op in operations if op.name == "local" and op.arg == user.arg)
            elif _passes_on(user, frame):
                todo.append(user)
            elif _sleeps(user, value, frame) or (user.name == "return" and _caller_waits(frame)):
                waits = True
            elif not _logs(user, frame):
                return False
    return waits


def _passes_on(user: Operation, frame: FrameType) -> bool:
    if user.name == "call":
        callee = _value_of(user.inputs[0], frame)
        # `uniform` draws as much whatever its bounds, which may grow from the last delay.
        return user.arg == () and any(callee is known for known in (*_ARITHMETIC, random.uniform))
    if user.name == "other":
        return bool(user.arg[0].startswith(_FORMATTING))
    return user.name in ("binary", "either")


def _sleeps(user: Operation, value: Operation, frame: FrameType) -> bool:
    # `asyncio.sleep` returns its second argument.
    if user.name != "call" or user.arg not in ((), ("delay",)) or user.inputs[1:] != [value]:
        return False
    callee = _value_of(user.inputs[0], frame)
    if type(callee) not in (FunctionType, type(abs)):
        return False
    return callee.__name__ == "sleep" and str(callee.__module__).partition(".")[0] in _SLEEPERS


def _logs(user: Operation, frame: FrameType) -> bool:
    """A hit prints nothing in any case."""
    if user.name != "call" or user.arg not in ((), ("flush",)):
        return False
    callee = user.inputs[0]
    if callee.name == "attr" and callee.arg in _LOGGING:
        owner = _value_of(callee.inputs[0], frame)
        return owner is logging or type(owner) in (logging.Logger, logging.RootLogger)
    return _value_of(callee, frame) is print


def _caller_waits(frame: FrameType) -> bool:
    caller = frame.f_back
    if caller is None or (call := _running_call(caller)) is None:
        return False
    callee = _value_of(call.inputs[0], caller)
    is_direct = type(callee) is FunctionType and callee.__code__ is frame.f_code
    return is_direct and _only_waits(call, caller)


def _value_of(operation: Operation, frame: FrameType) -> Any:
    """That of a variable, or of a module's attribute. None for anything else."""
    name = operation.arg
    if operation.name == "global":
        return frame.f_globals.get(name, frame.f_builtins.get(name))
    if operation.name in ("local", "free"):
        return frame.f_locals.get(name)
    if operation.name == "attr" and operation.inputs:
        owner = _value_of(operation.inputs[0], frame)
        return vars(owner).get(name) if type(owner) is ModuleType else None
    return None
