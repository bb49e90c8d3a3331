"""The statements that add to a variable, and let nothing depend on what it holds."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from typing import NamedTuple

from .operations import Operation, Program
from .places import loaded, method_call, only_user, stored

_SUMS = (0, 13)  # + and +=


class Tally(enum.Enum):
    COUNT = "v += 1"
    SUM = "v += x"
    APPEND = "v.append(x) or v.extend(x)"
    NAMED_ITEM = "v['name'] += x"
    ITEM = "v[key] += x"


class Statement(NamedTuple):
    tally: Tally
    uses: tuple[Operation, ...]  # the loads and stores of the variable
    amount: Operation  # x
    steps: range  # the instructions during which no other thread may add


def statements(program: Program) -> Iterator[Statement]:
    for operation in program.operations:
        if (call := method_call(operation)) and call[1] in ("append", "extend"):
            if len(call[0].users) == 1:
                steps = range(operation.at, operation.at + 1)
                yield Statement(Tally.APPEND, (call[0],), operation.inputs[-1], steps)
        elif operation.name == "binary" and operation.arg in _SUMS and len(operation.users) == 1:
            yield from _sum(operation)


def is_one(operation: Operation) -> bool:
    return (operation.name, operation.arg) == ("const", 1)


def _sum(total: Operation) -> Iterator[Statement]:
    old, amount, store = total.inputs[0], total.inputs[-1], total.users[0]
    if len(old.users) != 1 or store.inputs[0] is not total:
        return
    steps = range(old.at, store.at + 1)
    if stored(store) and stored(store) == loaded(old) and _same_owner(old, store):
        yield Statement(Tally.COUNT if is_one(amount) else Tally.SUM, (old, store), amount, steps)
    elif only_user(total, "set item") and len(store.inputs) == 3:
        _, target, key = store.inputs
        call = method_call(old)
        source = None
        if call and call[1] == "get" and key.name == "const":  # by a computed key, it counts words
            source = call[0]
        elif old.name == "item":
            source = old.inputs[0]
        if source and loaded(source) and loaded(source) == loaded(target):
            allowed = {old, store, old.inputs[0]}
            if _same_owner(source, target) and allowed.issuperset([*source.users, *target.users]):
                tally = Tally.NAMED_ITEM if key.name == "const" else Tally.ITEM
                yield Statement(tally, (source, target), amount, steps)


def _same_owner(first: Operation, second: Operation) -> bool:
    """`a.n = b.n + 1` adds to nothing."""
    while first.name == "attr" and first.inputs and second.inputs:
        first, second = first.inputs[-1], second.inputs[-1]
        if first is second:
            return True
        if loaded(first) != loaded(second):
            return False
    return first.name in ("global", "free", "local")


def runs_once(program: Program, operation: Operation) -> bool:
    """Whether it is in no loop, and on every way to a return."""
    at = operation.at
    if any(at in program.reachable(start, -1) for start in program.following[at]):
        return False
    # A handler leads round it only from a step that may raise: not from `with lock:` itself.
    risky = {op.at for op in program.operations if _may_raise(op, operation)}
    passed, todo = set[int](), [0]
    while todo:
        step = todo.pop()
        if step != at and step not in passed:
            passed.add(step)
            todo += program.following[step]
            if step in risky and step in program.handlers:
                todo.append(program.handlers[step])
    return not any(op.name == "return" and op.at in passed for op in program.operations)


def _may_raise(operation: Operation, beside: Operation) -> bool:
    harmless = operation.name in ("const", "drop", "either") or loaded(operation)
    return operation.name == "call" or not (harmless or stored(operation) or operation is beside)
