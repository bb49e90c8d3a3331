"""Looks through a `with` block, such as a lock's, around a statement."""

from __future__ import annotations

from .operations import Operation, Program


def reachable_without(program: Program, start: int, at: int) -> set[int]:
    """Where code can get without passing `at`, if no `with` around that swallows an exception."""
    around, step = set(), at
    while step in program.handlers and program.handlers[step] not in around:
        step = program.handlers[step]
        around.add(step)
    return _reachable(program, start, {at, *(around and around & _exits(program))})


def reachable_as_usual(program: Program, start: int) -> set[int]:
    """Where code can get if no `with` at all swallows an exception."""
    return _reachable(program, start, _exits(program))


def _reachable(program: Program, start: int, closed: set[int]) -> set[int]:
    found, todo = set[int](), [start]
    while todo:
        step = todo.pop()
        if step not in closed and step not in found:
            found.add(step)
            todo += program.following[step]
            if step in program.handlers:
                todo.append(program.handlers[step])
    return found


def _exits(program: Program) -> set[int]:
    """The handlers that call `__exit__`. Each begins one instruction before that call."""
    others = (op for op in program.operations if op.name == "other")
    return {op.at - 1 for op in others if op.arg[0] == "WITH_EXCEPT_START"}


def leaves_a_block(operation: Operation) -> bool:
    """Whether it is the call `__exit__(None, None, None)`, or drops what that returns."""
    if operation.name == "drop" and operation.inputs:
        operation = operation.inputs[0]
    if operation.name != "call":
        return False
    given = [(part.name, part.arg) for part in operation.inputs if part.name != "other"]
    return given == [("const", None)] * 3
