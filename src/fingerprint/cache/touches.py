"""How code touches each variable, attribute and item, by name.

This decides nothing about what enters a key. It tells a call's own changes from others'.
"""

from __future__ import annotations

import enum
import functools
import inspect
import re
from collections import defaultdict
from types import CodeType

from ..rules.code.instructions import Op, decode, start_of_value


class Touch(enum.Flag):
    NONE = 0
    ASSIGNED = enum.auto()
    FILLED = enum.auto()  # assigned a value that does not come from the arguments
    TALLIED = enum.auto()  # added or appended to, with no use of the result
    ITEM_SET = enum.auto()
    ITEM_READ = enum.auto()
    SEARCHED = enum.auto()  # `key in it`
    SHRUNK = enum.auto()
    FILE_WRITTEN = enum.auto()
    LOOKED_AT = enum.auto()  # by a method that changes nothing
    USED = enum.auto()  # in any other way, so anything may happen to it


_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FAST", "LOAD_ATTR")
_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "DELETE_GLOBAL", "DELETE_ATTR")
_ENDS = ("STORE_", "POP_", "RETURN_", "YIELD_", "JUMP", "FOR_", "DELETE_", "RAISE_")
_ADD, _INPLACE_ADD, _SUBSCRIPT = 0, 13, 26
_METHODS = {
    name: touch
    for names, touch in {
        "get": Touch.ITEM_READ,
        "setdefault": Touch.ITEM_READ | Touch.ITEM_SET,
        "pop popleft popitem remove discard clear": Touch.SHRUNK | Touch.USED,
        "write_text write_bytes touch unlink": Touch.FILE_WRITTEN,
        "items keys values copy index read_text read_bytes exists is_file stat": Touch.LOOKED_AT,
    }.items()
    for name in names.split()
}
_ADDERS = ("append", "add", "extend", "update")
_SAVERS = re.compile(r"save|dump|write|to_|copy")


@functools.lru_cache(maxsize=4096)
def touches(code: CodeType) -> dict[str, Touch]:
    """An item under a constant key, as in `stats["calls"]`, has the name "stats[calls]"."""
    found: defaultdict[str, Touch] = defaultdict(lambda: Touch.NONE)
    ops = decode(code)
    loaded = {op.arg for op in ops if op.name in _LOADS}
    for n, op in enumerate(ops):
        if type(op.arg) is CodeType:
            for name, touch in touches(op.arg).items():
                found[name] |= touch
        elif op.name in _LOADS:
            name, touch = _use(ops, n)
            found[name] |= touch
        elif op.name in _STORES:
            found[op.arg] |= _assignment(code, ops, n, op.arg in loaded)
    return dict(found)


def _assignment(code: CodeType, ops: list[Op], n: int, guarded: bool) -> Touch:
    name = ops[n].arg
    before = _real(ops[max(n - 24, 0) : n])
    if any(_is_sum(op) for op in before[-3:]) and any(op.arg == name for op in before):
        return Touch.TALLIED
    end = start_of_value(ops, n) if ops[n].name == "STORE_ATTR" else n
    value = ops[start_of_value(ops, end) : end]
    starred = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    arguments = set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]) - {"self", "cls"}
    local = {*code.co_varnames, *code.co_cellvars} - {"self", "cls"}
    fixed = not (arguments or starred) or not any(
        o.kind == "variable" and o.arg in local for o in value
    )
    return Touch.FILLED if fixed and (guarded or name in code.co_consts) else Touch.ASSIGNED


def _use(ops: list[Op], n: int) -> tuple[str, Touch]:
    name = ops[n].arg
    rest = _real(ops[n + 1 : n + 80])
    statement = rest[: next((m for m, op in enumerate(rest) if op.name.startswith(_ENDS)), 0) + 1]
    first, last = statement[0], statement[-1]
    if last.name in _STORES and last.arg == name and any(map(_is_sum, statement[-4:])):
        return name, Touch.TALLIED
    if first.name == "LOAD_ATTR" and first.arg in _ADDERS:
        return name, Touch.TALLIED if last.name == "POP_TOP" else Touch.TALLIED | Touch.USED
    if first.name == "LOAD_ATTR" and first.arg in _METHODS:
        return name, _METHODS[first.arg]
    if first.name == "CONTAINS_OP":
        return name, Touch.SEARCHED
    if _opens_to_write(rest) or _is_saved_to(ops, n):
        return name, Touch.FILE_WRITTEN | Touch.USED
    if touch := _subscript(ops, n, statement):
        constant = (
            first.kind == "const" and rest[1].kind != "const" and type(first.arg) in (str, int)
        )
        return f"{name}[{first.arg}]" if constant else name, touch
    return name, Touch.USED


def _subscript(ops: list[Op], n: int, statement: list[Op]) -> Touch:
    """What happens if the value is subscripted, that is, has one key put on it and is used."""
    height = 1
    for op in ops[n + 1 : n + 80]:
        if height == 2:
            if op.name == "BINARY_SUBSCR" or (op.name, op.arg) == ("BINARY_OP", _SUBSCRIPT):
                return Touch.ITEM_READ
            if op.name == "STORE_SUBSCR":
                return Touch.ITEM_SET
            if (op.name, op.arg) == ("COPY", 2):
                return Touch.TALLIED if any(map(_is_sum, statement[-4:])) else Touch.USED
        height += op.effect
        if op.target or (height < 2 and op.name != "NOP"):
            break
    return Touch.NONE


def _opens_to_write(rest: list[Op]) -> bool:
    mode = rest[1] if (rest[0].name, rest[0].arg) == ("LOAD_ATTR", "open") else rest[0]
    return mode.kind == "const" and bool(re.fullmatch(r"[awx][bt+]*", str(mode.arg)))


def _is_saved_to(ops: list[Op], n: int) -> bool:
    """As in `np.save(path, rows)` and `torch.save(model, path)`."""
    return any(
        op.name == "LOAD_ATTR" and _SAVERS.match(op.arg)
        for op in _real(ops[max(n - 8, 0) : n])[-2:]
    )


def _is_sum(op: Op) -> bool:
    return op.name == "BINARY_OP" and op.arg in (_ADD, _INPLACE_ADD)


def _real(ops: list[Op]) -> list[Op]:
    return [op for op in ops if op.name != "NOP"]
