"""Recognises `if not os.path.exists(folder): os.makedirs(folder)`."""

from __future__ import annotations

import functools
from types import CodeType

from ..bytecode.instructions import decode

_FILLERS = ("NOP", "TO_BOOL", "KW_NAMES")


@functools.lru_cache(maxsize=1024)
def only_guards_mkdir(code: CodeType, offset: int) -> bool:
    """Whether all that follows from the call at `offset` being false is that a folder is made.

    Then the result is the same whether or not the folder was there.
    """
    rest = [op for op in decode(code) if op.source.offset > offset and op.name not in _FILLERS]
    if not rest or rest[0].name != "POP_JUMP_IF_TRUE" or not rest[0].target:
        return False
    body = [op for op in rest[1:] if op.at < rest[0].target.at]
    loads, ending = body[:-2], [op.name for op in body[-2:]]
    return (
        ending in (["CALL", "POP_TOP"], ["CALL_KW", "POP_TOP"])
        and all(op.name.startswith("LOAD_") for op in loads)
        and any(op.arg in ("mkdir", "makedirs") for op in loads)
    )
