"""The statements that add to a variable, and let nothing depend on what it holds."""

from __future__ import annotations

import enum
from collections.abc import Iterator

from .operations import Operation, Program
from .places import loaded, method_call, only_user, stored

_SUMS = (0, 13)  # + and +=


class Tally(enum.Enum):
    COUNT = "v += 1"
    SUM = "v += x"
    APPEND = "v.append(x) or v.extend(x)"
    NAMED_ITEM = "v['name'] += x"
    ITEM = "v[key] += x"


def tallies(program: Program) -> Iterator[tuple[Operation, Tally]]:
    """Each load and store that is part of such a statement."""
    for operation in program.operations:
        if (call := method_call(operation)) and call[1] in ("append", "extend"):
            if len(call[0].users) == 1:
                yield call[0], Tally.APPEND
        elif operation.name == "binary" and operation.arg in _SUMS and len(operation.users) == 1:
            yield from _sum(operation)


def _sum(total: Operation) -> Iterator[tuple[Operation, Tally]]:
    old, store = total.inputs[0], total.users[0]
    if len(old.users) != 1 or store.inputs[0] is not total:
        return
    if stored(store) and stored(store) == loaded(old) and _same_owner(old, store):
        is_one = (total.inputs[1].name, total.inputs[1].arg) == ("const", 1)
        shape = Tally.COUNT if is_one else Tally.SUM
        yield from ((old, shape), (store, shape))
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
                shape = Tally.NAMED_ITEM if key.name == "const" else Tally.ITEM
                yield from ((source, shape), (target, shape))


def _same_owner(first: Operation, second: Operation) -> bool:
    """`a.n = b.n + 1` adds to nothing."""
    while first.name == "attr" and first.inputs and second.inputs:
        first, second = first.inputs[-1], second.inputs[-1]
        if first is second:
            return True
        if loaded(first) != loaded(second):
            return False
    return first.name in ("global", "free", "local")
