"""Recognises `if not os.path.exists(folder): os.makedirs(folder)`."""

from __future__ import annotations

import dis
import functools
from types import CodeType

_FILLERS = ("TO_BOOL", "NOT_TAKEN", "NOP", "PRECALL", "KW_NAMES", "PUSH_NULL", "EXTENDED_ARG")


@functools.lru_cache(maxsize=1024)
def only_guards_mkdir(code: CodeType, offset: int) -> bool:
    """Whether all that follows from the call at `offset` being false is that a folder is made.

    Then the result is the same whether or not the folder was there.
    """
    rest = [i for i in dis.get_instructions(code) if i.offset > offset and i.opname not in _FILLERS]
    if not rest or not rest[0].opname.startswith("POP_JUMP") or "IF_TRUE" not in rest[0].opname:
        return False
    body = [instruction for instruction in rest[1:] if instruction.offset < rest[0].argval]
    loads, ending = body[:-2], [instruction.opname for instruction in body[-2:]]
    return (
        ending in (["CALL", "POP_TOP"], ["CALL_KW", "POP_TOP"])
        and all(instruction.opname.startswith("LOAD_") for instruction in loads)
        and any(instruction.argval in ("mkdir", "makedirs") for instruction in loads)
    )
