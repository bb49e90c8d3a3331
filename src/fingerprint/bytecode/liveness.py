"""The locals whose values a suspended frame will never use again."""

from __future__ import annotations

import functools
from types import CodeType

from .instructions import decode
from .shapes import shapes_of


@functools.lru_cache(256)
def dead_locals(code: CodeType, offset: int) -> frozenset[str]:
    """Those that no way from this offset loads before it sets them. Cells are never among them."""
    program = shapes_of(code).program
    start = max(op.at for op in decode(code) if op.source.offset <= offset)
    first_uses: dict[tuple[int, str], str] = {}
    for operation in program.operations:
        if operation.name in ("local", "set local"):
            first_uses.setdefault((operation.at, operation.arg), operation.name)

    def is_live(name: str) -> bool:
        passed, todo = set(), [start]
        while todo:
            at = todo.pop()
            if first_uses.get((at, name)) == "local":
                return True
            if at not in passed and (at, name) not in first_uses:
                passed.add(at)
                todo += program.following[at]
                if at in program.handlers:
                    todo.append(program.handlers[at])
        return False

    return frozenset(n for n in code.co_varnames if n not in code.co_cellvars and not is_live(n))
