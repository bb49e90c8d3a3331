"""Instructions as a control-flow graph, in an order that the source's layout cannot change.

Line breaks decide whether the compiler threads a jump, copies an exit block or inverts a test.
"""

from __future__ import annotations

from typing import Any

from .instructions import ENDS, Op

_INVERSES = {"POP_JUMP_IF_TRUE": "POP_JUMP_IF_FALSE", "POP_JUMP_IF_NOT_NONE": "POP_JUMP_IF_NONE"}
_KEEPS_VALUE = {"JUMP_IF_TRUE_OR_POP": True, "JUMP_IF_FALSE_OR_POP": False}
_CANNOT_RAISE = frozenset({"LOAD_CONST", "POP_TOP", "RETURN_VALUE", "SWAP", "COPY", "STORE_FAST"})


def canonical(ops: list[Op]) -> list[Op]:
    """The reachable instructions, linked past padding and jumps, in depth-first order."""
    for op, following in zip(ops, [*ops[1:], None], strict=True):
        op.next = None if op.name in ENDS else following
    real = [op for op in ops if op.name not in ("NOP", "JUMP")]
    for op in real:
        if op.name in _CANNOT_RAISE:
            op.handler = op.unwind = None
        op.next, op.target, op.handler = _land(op.next), _land(op.target), _land(op.handler)
        if op.name in _INVERSES:
            op.name, op.next, op.target = _INVERSES[op.name], op.target, op.next
    for op in reversed(real):
        _thread_test(op)
    # In `_, _ = pair`, the first store is dropped only if both share a line.
    for op in real:
        if op.name == "STORE_FAST" and op.next and (op.next.name, op.next.arg) == (op.name, op.arg):
            op.name, op.arg, op.kind = "POP_TOP", None, ""
    first = _merge_copies(real, _land(ops[0]))
    order: dict[Op, None] = {}
    todo = [first]
    while todo:
        found = todo.pop()
        if found is not None and found not in order:
            order[found] = None
            todo += (found.handler, found.target, found.next)
    return list(order)


def _land(op: Op | None) -> Op | None:
    """The first instruction from here on that does something."""
    passed = set()
    while op is not None and op.name in ("NOP", "JUMP"):
        if op in passed:
            return Op("LOOP_FOR_EVER")
        passed.add(op)
        op = op.target if op.name == "JUMP" else op.next
    return op


def _thread_test(op: Op) -> None:
    """In 3.11, `a or b` jumps with `a` on the stack. A test that it lands on is already decided."""
    while op.name in _KEEPS_VALUE and op.target and op.target is not op:
        truth, test = _KEEPS_VALUE[op.name], op.target
        if _KEEPS_VALUE.get(test.name) is truth:
            op.target = test.target
        elif test.name in _KEEPS_VALUE or test.name == "POP_JUMP_IF_FALSE":
            decided = test.next if truth or test.name in _KEEPS_VALUE else test.target
            op.next, op.target = (decided, op.next) if truth else (op.next, decided)
            op.name = "POP_JUMP_IF_FALSE"
        else:
            return


def _merge_copies(ops: list[Op], first: Op | None) -> Op | None:
    """Make one instruction of any that do the same and go on to the same places."""
    while True:
        seen: dict[Any, Op] = {}
        twins: dict[Op | None, Op] = {}
        for op in reversed(ops):
            _redirect(op, twins)
            # Equal constants can differ, as 1 and 1.0 do. The compiler shares those that do not.
            arg = id(op.arg) if op.kind == "const" else op.arg
            twin = seen.setdefault((op.name, arg, op.next, op.target, op.handler, op.unwind), op)
            if twin is not op:
                twins[op] = twin
        if not twins:
            return first
        ops = [op for op in ops if op not in twins]
        first = twins.get(first, first)
        for op in ops:
            _redirect(op, twins)


def _redirect(op: Op, twins: dict[Op | None, Op]) -> None:
    op.next = twins.get(op.next, op.next)
    op.target = twins.get(op.target, op.target)
    op.handler = twins.get(op.handler, op.handler)
