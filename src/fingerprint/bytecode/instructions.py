"""The one reader of bytecode: instructions, without what the compiler adds for its convenience.

Only known instructions are dropped or rewritten. Any other stays as it is, with its argument.
"""

from __future__ import annotations

import dis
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
# No instruction follows on from these.
ENDS = frozenset({"RETURN_VALUE", "RAISE_VARARGS", "RERAISE", "JUMP"})
_CONSTANTS, _NAMES = frozenset(dis.hasconst), frozenset(dis.hasname)
_VARIABLES, _JUMPS = frozenset(dis.haslocal + dis.hasfree), frozenset(dis.hasjrel + dis.hasjabs)


class Op:
    """An instruction, or one half of a fused one.

    `kind` says what `arg` is: "const", "name", "variable" or "". Padding has the name "NOP".
    """

    __slots__ = ("arg", "at", "handler", "kind", "name", "next", "source", "target", "unwind")

    at: int  # the number of its instruction
    source: dis.Instruction  # that instruction, as this version of Python spells it

    def __init__(self, name: str, arg: Any = None, kind: str = "") -> None:
        self.name, self.arg, self.kind = name, arg, kind
        self.next: Op | None = None
        self.target: Op | None = None  # of a jump
        self.handler: Op | None = None  # of an exception
        self.unwind: Any = None  # the depth of the stack there, and whether an offset is added

    def effect(self, jump: bool = False) -> int:
        """What its whole instruction does to the height of the stack."""
        return dis.stack_effect(self.source.opcode, self.source.arg, jump=jump)

    def drop(self) -> None:
        self.name, self.arg, self.kind = "NOP", None, ""


def decode(code: CodeType) -> list[Op]:
    """The instructions in the order written, with jumps and handlers linked."""
    bytecode = dis.Bytecode(code)
    ops: list[Op] = []
    by_offset: dict[int, Op] = {}
    for at, instruction in enumerate(bytecode):
        for op in _translate(instruction, code):
            op.at, op.source = at, instruction
            by_offset.setdefault(instruction.offset, op)
            ops.append(op)
    entries = iter(bytecode.exception_entries)  # type: ignore[attr-defined]
    entry = next(entries, None)
    for op in ops:
        if op.source.opcode in _JUMPS:
            op.target = by_offset[op.source.argval]
        while entry and entry.end <= op.source.offset:
            entry = next(entries, None)
        if entry and entry.start <= op.source.offset:
            op.handler, op.unwind = by_offset[entry.target], (entry.depth, entry.lasti)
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
