"""Where code reads attributes or variables by names that its instructions do not show."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import CodeType

from ..hashing.node import Opening
from .instructions import Op

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FAST")
_BY_NAME = ("getattr", "hasattr")
_READ_ALL = frozenset({"getmembers", "getattr_static", "asdict", "astuple", "__getattribute__"})
_GETTERS = ("attrgetter", "methodcaller")
_LOOK_UPS = ("get", "pop", "setdefault", "update")
# A global that is loaded to be called comes with a second slot on the stack.
_CALLED = 2
_NULL_FOLLOWS_CALLEE = sys.version_info >= (3, 13)


def find_openings(ops: list[Op], code: CodeType) -> set[Opening]:
    """The objects whose attributes may all be read. `ops` are as `decode` returns them."""
    return {found for n in range(len(ops)) for found in _openings_at(ops, n, code)}


def _openings_at(ops: list[Op], n: int, code: CodeType) -> Iterator[Opening]:
    op = ops[n]
    if op.kind != "name" or not op.name.startswith("LOAD_"):
        return
    is_called = op.name == "LOAD_GLOBAL" and op.effect == _CALLED
    if op.arg == "__dict__":
        start = n - 1
        while start > 0 and ops[start].name in ("LOAD_ATTR", "NOP"):
            start -= 1
        is_a_branch = any(other.target in ops[start + 1 : n + 1] for other in ops)
        path = () if is_a_branch else _path(ops[start:n], code)
        yield Opening(path, _is_iterated(ops, n))
    elif op.arg == "globals" and is_called:
        is_for_eval = "eval" in code.co_names or "exec" in code.co_names
        if not is_for_eval and _is_iterated(ops, _call_of(ops, n)):
            yield Opening(("globals()",), iterates=True)
    elif op.arg == "vars" and op.name != "LOAD_ATTR":
        arguments = _arguments(ops, n) if is_called else None
        if arguments is None:
            yield Opening((), iterates=True)
        elif arguments:
            yield Opening(_path(arguments[0], code), _is_iterated(ops, _call_of(ops, n)))
    elif op.arg in _BY_NAME:
        arguments = _arguments(ops, n) if is_called else None
        if not arguments or len(arguments) < 2:
            yield Opening((), iterates=False)
        elif not _is_literal(arguments[1]):
            yield Opening(_path(arguments[0], code), iterates=False)
    elif op.arg in _READ_ALL or (op.arg in _GETTERS and not _takes_literal(ops, n)):
        yield Opening((), iterates=False)


def _arguments(ops: list[Op], n: int) -> list[list[Op]] | None:
    """The instructions of each argument, for the global at `n`. None if they cannot be told."""
    stack: list[list[Op]] = []
    height = 0
    for op in ops[n + 1 :]:
        height += op.effect
        if op.target:
            return None
        if op.name == "CALL" and height < 0:
            return stack
        if op.name == "NOP" and op.effect < 0 and height == 0:  # PRECALL, in 3.11
            return stack
        if height <= 0 and op.name != "NOP":
            return None
        if op.name == "NOP" and not op.effect:
            continue
        if op.name == "LOAD_FAST":  # the first of a fused pair carries the effect of both
            stack.append([op])
            continue
        # An instruction belongs to the slot that it leaves on top, with all that it consumed.
        stack += [[] for _ in range(height - len(stack))]
        merged = [earlier for slot in stack[height - 1 :] for earlier in slot]
        stack[height - 1 :] = [[*merged, op]]
    return None


def _call_of(ops: list[Op], n: int) -> int:
    """The position of the call of the global at `n`, if no branch comes before it."""
    height = 0
    for position in range(n + 1, len(ops)):
        height += ops[position].effect
        if height < 0:
            return position
    return n


def _is_literal(argument: list[Op]) -> bool:
    return len(argument) == 1 and argument[0].kind == "const"


def _path(operand: list[Op], code: CodeType) -> tuple[str, ...]:
    """A captured variable or `self`, and attributes of it. Empty for any other expression."""
    first, *rest = [op for op in operand if op.name != "NOP"]
    if first.name not in _LOADS or any(op.name != "LOAD_ATTR" for op in rest):
        return ()
    is_captured = first.name == "LOAD_GLOBAL" or first.arg in code.co_freevars
    if not is_captured and first.arg != "self":
        return ()
    return (first.arg, *(op.arg for op in rest))


def _following(ops: list[Op], n: int) -> list[Op]:
    return [op for op in ops[n + 1 : n + 12] if op.name != "NOP"]


def _is_iterated(ops: list[Op], n: int) -> bool:
    """Whether more than a look-up may be done with the dict that the instruction at `n` leaves."""
    following = _following(ops, n)
    if following and following[0].name == "CONTAINS_OP":
        return False
    if following and following[0].name == "LOAD_ATTR":
        return following[0].arg not in _LOOK_UPS
    height = 1
    for op in ops[n + 1 :]:
        height += op.effect
        if op.target or (height <= 1 and op.name != "NOP"):
            return not (op.name.endswith("_SUBSCR") or op.is_subscript)
    return True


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
    if ops[n].name == "LOAD_GLOBAL" and ops[n].effect == _CALLED:
        return True
    beside = n + 1 if _NULL_FOLLOWS_CALLEE else n - 1
    return 0 <= beside < len(ops) and ops[beside].name == "NOP" and ops[beside].effect == 1
