"""How code touches each variable, attribute and item, by name.

This decides nothing about what enters a key. It tells a call's own changes from others'.
"""

from __future__ import annotations

import enum
import functools
import re
from collections import defaultdict
from types import CodeType

from ..bytecode.instructions import Op, decode, start_of_value
from ..bytecode.summary import parameters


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
_CONSTRUCTORS = ("__init__", "__post_init__")
_COMPARISONS = ("__repr__", "__eq__", "__hash__", "__lt__", "__le__", "__gt__", "__ge__")
_ADDERS = ("append", "add", "extend", "update")
_SAVERS = re.compile(r"save|dump|write|to_|copy")


@functools.lru_cache(maxsize=4096)
def touches(code: CodeType) -> dict[str, Touch]:
    """An item under a constant key, as in `stats["calls"]`, has the name "stats[calls]"."""
    found: defaultdict[str, Touch] = defaultdict(lambda: Touch.NONE)
    if code.co_name in _COMPARISONS and code.co_filename.startswith(("<string>", "<attrs")):
        return {}  # every dataclass has these, and they name all its fields
    ops = decode(code)
    loaded = {op.arg for op in ops if op.name in _LOADS}
    tallies: set[Op] = set()  # the stores that end a statement like `calls += 1`
    for n, op in enumerate(ops):
        if type(op.arg) is CodeType:
            for name, touch in touches(op.arg).items():
                found[name] |= touch
        elif op.name == "LOAD_FAST" and code.co_name in _CONSTRUCTORS:
            continue  # as in `self.calls = calls`
        elif op.name in _LOADS:
            rest = _real(ops[n + 1 : n + 80])
            end = next((m for m, other in enumerate(rest) if other.name.startswith(_ENDS)), 0)
            if _adds_to_itself(_real(ops[max(n - 8, 0) : n + 1]), rest[: end + 1]):
                tallies.add(rest[end])
                found[op.arg] |= Touch.TALLIED
            else:
                name, touch = _use(ops, n, rest, rest[: end + 1])
                found[name] |= touch
                if Touch.ITEM_SET in touch and "[" in name and not _is_fixed(code, ops, n):
                    found[name] |= Touch.USED  # `models["main"] = load(name)` is no memo
        elif op.name in _STORES and op not in tallies:
            # A constructor sets up a new object, and changes none that is in a key.
            if op.name != "STORE_ATTR" or code.co_name not in _CONSTRUCTORS:
                found[op.arg] |= _assignment(code, ops, n, op.arg in loaded)
    return dict(found)


def _adds_to_itself(before: list[Op], statement: list[Op]) -> bool:
    """`x += 1`, `a.x += 1` or `a.x = a.x + 1`. `before` ends with the load of x."""
    load, store = before[-1], statement[-1]
    if store.name not in _STORES or store.arg != load.arg or not any(map(_is_sum, statement[-4:])):
        return False
    if "ATTR" not in load.name or "ATTR" not in store.name:
        return "ATTR" not in load.name + store.name
    read_from, written_to = before[-2], statement[-2]
    if read_from.name == "COPY":
        return True
    return read_from.name != "LOAD_ATTR" and (read_from.name, read_from.arg) == (
        written_to.name,
        written_to.arg,
    )


def _assignment(code: CodeType, ops: list[Op], n: int, guarded: bool) -> Touch:
    end = start_of_value(ops, n) if ops[n].name == "STORE_ATTR" else n
    on_first_use = guarded or ops[n].arg in code.co_consts or not _takes_arguments(code)
    return Touch.FILLED if on_first_use and _is_fixed(code, ops, end) else Touch.ASSIGNED


def _takes_arguments(code: CodeType) -> bool:
    return bool(set(parameters(code)) - {"self", "cls"})


def _is_fixed(code: CodeType, ops: list[Op], end: int) -> bool:
    """Whether the value that is made before `end` cannot come from the arguments."""
    local = {*code.co_varnames, *code.co_cellvars} - {"self", "cls"}
    value = ops[start_of_value(ops, end) : end]
    from_locals = any(op.kind == "variable" and op.arg in local for op in value)
    return not (from_locals and _takes_arguments(code))


def _use(ops: list[Op], n: int, rest: list[Op], statement: list[Op]) -> tuple[str, Touch]:
    name, first, last = ops[n].arg, statement[0], statement[-1]
    if first.name == "LOAD_ATTR" and first.arg in _ADDERS:
        return name, Touch.TALLIED if last.name == "POP_TOP" else Touch.TALLIED | Touch.USED
    # `groups[key].append(row)` is no look-up in a memo.
    adds = any(op.name == "LOAD_ATTR" and op.arg in _ADDERS for op in statement)
    more = Touch.USED if adds else Touch.NONE
    if first.name == "LOAD_ATTR" and first.arg in _METHODS:
        return name, _METHODS[first.arg] | more
    if first.name == "CONTAINS_OP":
        return name, Touch.SEARCHED
    if _opens_to_write(rest) or _is_saved_to(ops, n):
        return name, Touch.FILE_WRITTEN | Touch.USED
    if touch := _subscript(ops, n, statement):
        constant = (
            first.kind == "const" and rest[1].kind != "const" and type(first.arg) in (str, int)
        )
        return f"{name}[{first.arg}]" if constant else name, touch | more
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
