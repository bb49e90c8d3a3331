"""Where code reads attributes or variables by names that its instructions do not show."""

from __future__ import annotations

import sys
from types import CodeType

from ..hashing.node import Opening
from .instructions import Op
from .operations import Operation, Program

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FAST")
_BY_NAME = ("getattr", "hasattr")
_READ_ALL = frozenset({"getmembers", "getattr_static", "asdict", "astuple", "__getattribute__"})
_GETTERS = ("attrgetter", "methodcaller")
_LOOK_UPS = ("get", "pop", "setdefault", "update")
_SUBSCRIPTS = ("item", "set item", "delete item")
_NULL_FOLLOWS_CALLEE = sys.version_info >= (3, 13)


def find_openings(ops: list[Op], code: CodeType) -> set[Opening]:
    """The objects whose attributes may all be read. `ops` are as `tidy` leaves them."""
    found, reflective = set(), []
    for n, op in enumerate(ops):
        if op.kind != "name" or not op.name.startswith("LOAD_"):
            continue
        if op.arg in _READ_ALL or (op.arg in _GETTERS and not _takes_literal(ops, n)):
            found.add(Opening((), iterates=False))
        elif op.arg in ("__dict__", "globals", "vars", *_BY_NAME):
            reflective.append(op)
    if reflective:
        found.update(filter(None, map(_Reflection(ops, code).opening, reflective)))
    return found


class _Reflection:
    """Follows operands and results, but never across a jump."""

    def __init__(self, ops: list[Op], code: CodeType) -> None:
        self._evaluates = "eval" in code.co_names or "exec" in code.co_names
        self._jumps = {op.at for op in ops if op.target}
        self._loads = {op.at: op.name for op in ops if op.name in _LOADS}
        self._operations = {found.at: found for found in Program(code).operations}

    def opening(self, load: Op) -> Opening | None:
        value = self._operations.get(load.at)
        if value is None:  # it cannot be reached
            return None
        if load.arg == "__dict__":
            path = self._path(value.inputs[0]) if value.name == "attr" else ()
            return Opening(path, self._is_iterated(value))
        call = self._plain_call(value) if _is_called_global(load) else None
        arguments = call.inputs[1:] if call else []
        if load.arg == "globals":
            in_order = call and not self._evaluates and self._is_iterated(call)
            return Opening(("globals()",), iterates=True) if in_order else None
        if load.arg == "vars":
            if not call:
                return None if load.name == "LOAD_ATTR" else Opening((), iterates=True)
            return Opening(self._path(arguments[0]), self._is_iterated(call)) if arguments else None
        if len(arguments) < 2:
            return Opening((), iterates=False)
        is_literal = arguments[1].name == "const"
        return None if is_literal else Opening(self._path(arguments[0]), iterates=False)

    def _is_straight(self, first: Operation, last: Operation) -> bool:
        return self._jumps.isdisjoint(range(first.at, last.at))

    def _plain_call(self, callee: Operation) -> Operation | None:
        """Its call, if the arguments are written out one by one."""
        for call in callee.users:
            if call.name == "call" and call.arg == () and self._is_straight(callee, call):
                return call
        return None

    def _path(self, value: Operation) -> tuple[str, ...]:
        """A captured variable or `self`, and attributes of it. Empty for any other expression."""
        if len(value.users) > 1:
            return ()
        if value.name == "attr" and value.inputs:
            owner = self._path(value.inputs[0])
            return owner and (*owner, value.arg)
        load = self._loads.get(value.at)
        is_captured = load == "LOAD_GLOBAL" or value.name == "free" or value.arg == "self"
        return (value.arg,) if load and is_captured else ()

    def _is_iterated(self, mapping: Operation) -> bool:
        """Whether more than a look-up may be done with a dict."""
        return not mapping.users or not all(self._looks_up(user, mapping) for user in mapping.users)

    def _looks_up(self, user: Operation, mapping: Operation) -> bool:
        if not self._is_straight(mapping, user):
            return False
        if user.name == "either":
            return not self._is_iterated(user)
        if user.name == "in":
            return user.inputs[-1] is mapping
        return user.name in _SUBSCRIPTS or (user.name == "attr" and user.arg in _LOOK_UPS)


def _following(ops: list[Op], n: int) -> list[Op]:
    return [op for op in ops[n + 1 : n + 12] if op.name != "NOP"]


def _takes_literal(ops: list[Op], n: int) -> bool:
    """Whether the callable at `n` is given nothing but constants."""
    for op in _following(ops, n):
        if op.kind != "const":
            return op.name.startswith("CALL") and op.name != "CALL_FUNCTION_EX"
    return False


def passed_variables(ops: list[Op], cells: set[Op]) -> set[str]:
    """The variables whose own value goes somewhere, other than to be called."""
    passed = set()
    for n, op in enumerate(ops):
        if op.name in _LOADS and op not in cells and not _is_callee(ops, n):
            following = _following(ops, n)
            if not following or following[0].name != "LOAD_ATTR":
                passed.add(op.arg)
    return passed


def _is_callee(ops: list[Op], n: int) -> bool:
    beside = n + 1 if _NULL_FOLLOWS_CALLEE else n - 1
    is_padded = 0 <= beside < len(ops) and ops[beside].source.opname == "PUSH_NULL"
    return is_padded or _is_called_global(ops[n])


def _is_called_global(op: Op) -> bool:
    """It comes with a second slot on the stack."""
    return op.name == "LOAD_GLOBAL" and op.effect() == 2
