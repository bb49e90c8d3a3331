"""Bytecode as a list of instructions, without what the compiler adds for its own convenience.

Only known instructions are dropped or rewritten. Any other stays as it is, with its argument.
"""

from __future__ import annotations

import dis
import inspect
from types import CodeType
from typing import Any

# PUSH_NULL: `os.getcwd()` is compiled as a method call unless the same cell or file imports `os`.
_PADDING = frozenset(
    "NOP RESUME CACHE EXTENDED_ARG NOT_TAKEN PRECALL COPY_FREE_VARS PUSH_NULL".split()
)
_SYNONYMS = {
    "LOAD_METHOD": "LOAD_ATTR",
    "LOAD_SMALL_INT": "LOAD_CONST",
    "LOAD_CLOSURE": "LOAD_FAST",
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "JUMP_FORWARD": "JUMP",
    "JUMP_BACKWARD": "JUMP",
    "JUMP_BACKWARD_NO_INTERRUPT": "JUMP",
}
# Two instructions are fused only if they share a line.
_FUSED = {
    "LOAD_FAST_LOAD_FAST": ("LOAD_FAST", "LOAD_FAST"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("LOAD_FAST", "LOAD_FAST"),
    "STORE_FAST_LOAD_FAST": ("STORE_FAST", "LOAD_FAST"),
    "STORE_FAST_STORE_FAST": ("STORE_FAST", "STORE_FAST"),
}
# A class body records where it stands.
_POSITION = frozenset({"__module__", "__qualname__", "__firstlineno__", "__doc__"})
READS_ANNOTATIONS = frozenset(
    "__annotations__ signature get_annotations get_type_hints getfullargspec validate_call "
    "singledispatch singledispatchmethod register".split()
)
_ANNOTATIONS, _CLOSURE, _ANNOTATE = 4, 8, 16
_CONSTANTS, _NAMES = frozenset(dis.hasconst), frozenset(dis.hasname)
_VARIABLES, _JUMPS = frozenset(dis.haslocal + dis.hasfree), frozenset(dis.hasjrel + dis.hasjabs)


class Op:
    """An instruction. `kind` says what `arg` is: "const", "name", "variable" or ""."""

    __slots__ = (
        "arg",
        "effect",
        "handler",
        "is_subscript",
        "kind",
        "name",
        "next",
        "target",
        "unwind",
    )

    def __init__(self, name: str, arg: Any = None, kind: str = "") -> None:
        self.name, self.arg, self.kind = name, arg, kind
        self.effect = 0  # on the height of the stack
        self.is_subscript = False  # since 3.14, `a[b]` is one of the binary operators
        self.next: Op | None = None
        self.target: Op | None = None  # of a jump
        self.handler: Op | None = None  # of an exception
        self.unwind: Any = None

    def drop(self) -> None:
        self.name, self.arg, self.kind = "NOP", None, ""


def decode(code: CodeType) -> list[Op]:
    """The instructions in the order written, with jumps and handlers linked."""
    bytecode = dis.Bytecode(code)
    ops: list[Op] = []
    offsets: list[int] = []
    at: dict[int, Op] = {}
    jumps: list[tuple[Op, int]] = []
    prologue = True
    for instruction in bytecode:
        made = _translate(instruction, code)
        made[0].effect = dis.stack_effect(instruction.opcode, instruction.arg, jump=False)
        made[0].is_subscript = instruction.opname == "BINARY_OP" and instruction.argrepr == "[]"
        prologue = prologue and instruction.opname != "RESUME"
        if prologue and instruction.opname == "MAKE_CELL":  # in order of the variables' names
            made[0].drop()
        if instruction.opcode in _JUMPS:
            jumps.append((made[0], instruction.argval))
        at[instruction.offset] = made[0]
        ops += made
        offsets += [instruction.offset] * len(made)
    for op, offset in jumps:
        op.target = at[offset]
    entries = iter(bytecode.exception_entries)  # type: ignore[attr-defined]
    entry = next(entries, None)
    for op, offset in zip(ops, offsets, strict=True):
        while entry and entry.end <= offset:
            entry = next(entries, None)
        if entry and entry.start <= offset:
            op.handler, op.unwind = at[entry.target], (entry.depth, entry.lasti)
    _tidy(ops, code)
    return ops


def _translate(instruction: dis.Instruction, code: CodeType) -> list[Op]:
    name, opcode, value = instruction.opname, instruction.opcode, instruction.argval
    if name in _PADDING:
        return [Op("NOP")]
    if name in _FUSED:
        return [Op(n, v, "variable") for n, v in zip(_FUSED[name], value, strict=True)]
    if name == "LOAD_SMALL_INT" or (name == "LOAD_COMMON_CONSTANT" and value is None):
        return [Op("LOAD_CONST", value, "const")]
    name = _SYNONYMS.get(name, name)
    if opcode in _CONSTANTS:
        value = code.co_consts[instruction.arg or 0]
        if name == "RETURN_CONST":
            return [Op("LOAD_CONST", value, "const"), Op("RETURN_VALUE")]
        return [Op(name, value, "const")]
    if opcode in _NAMES:
        if name == "LOAD_SUPER_ATTR":  # its second bit says that super() was given arguments
            name += str((instruction.arg or 0) & 2)
        return [Op(name, value, "name")]
    if opcode in _VARIABLES:
        if isinstance(value, tuple):
            return [Op(f"{name}.{n}", part, "variable") for n, part in enumerate(value)]
        return [Op(name, value, "variable")]
    if opcode in _JUMPS:
        return [Op(name.replace("_FORWARD_", "_").replace("_BACKWARD_", "_"))]
    return [Op(name, instruction.arg)]


def _tidy(all_ops: list[Op], code: CodeType) -> None:
    ops = [op for op in all_ops if op.name != "NOP"]
    targets = {op.target for op in all_ops}
    in_class = not code.co_flags & inspect.CO_NEWLOCALS  # or in a module
    unset = set(_POSITION if in_class else ())  # a second assignment is the user's own
    for n, op in enumerate(ops):
        if op.name == "STORE_NAME" and op.arg in unset and op not in targets:
            unset.remove(op.arg)
            loaded = ops[n - 1]
            if (loaded.name, loaded.arg) == ("LOAD_NAME", "__name__") or loaded.kind == "const":
                op.drop()
                loaded.drop()
        elif op.name == "MAKE_FUNCTION" and READS_ANNOTATIONS.isdisjoint(code.co_names):
            _drop_annotations(all_ops, ops, n, targets)


def _drop_annotations(all_ops: list[Op], ops: list[Op], n: int, targets: set[Op | None]) -> None:
    """Remove the code that builds a nested function's annotations, if no decorator reads them."""
    after = n + 1
    while ops[after].name == "SET_FUNCTION_ATTRIBUTE":
        after += 1
    setters = ops[n + 1 : after]
    flags = (ops[n].arg or 0) | sum(setter.arg for setter in setters)
    if not flags & (_ANNOTATIONS | _ANNOTATE) or not ops[after].name.startswith("STORE_"):
        return
    # On the stack, from the top: the code, the closure, the annotations.
    end = all_ops.index(ops[n - 1])
    if flags & _CLOSURE:
        end = start_of_value(all_ops, end)
    start = start_of_value(all_ops, end)
    if any(op.target or op in targets for op in all_ops[start + 1 : end + 1]):
        return
    for op in all_ops[start:end]:
        op.drop()
    if ops[n].arg:
        ops[n].arg &= ~_ANNOTATIONS
    for setter in setters:
        if setter.arg in (_ANNOTATIONS, _ANNOTATE):
            setter.drop()


def start_of_value(ops: list[Op], end: int) -> int:
    """Where the straight run of instructions begins that leaves one value before `end`."""
    height = 0
    while height < 1 and end > 0:
        end -= 1
        height += ops[end].effect
    return end
