"""What a function object holds, whether it is the project's or a library's."""

from __future__ import annotations

import types
from typing import Any

from ...bytecode.summary import Summary, parameters
from ...hashing import kinds
from ...hashing.node import Node, attributes
from ..reading import ABSENT, instance_dict
from ..traces import TRACES


def code_node(code: types.CodeType, summary: Summary) -> Node:
    digest = summary.code_digest
    where = f"{code.co_filename}:{code.co_firstlineno}"
    return Node(
        kinds.CODE, data=summary.digest, own=digest, digest=digest, where=where, code=(code,)
    )


def defaults(function: types.FunctionType) -> list[tuple[str, Any]]:
    if not function.__defaults__ and not function.__kwdefaults__:
        return []
    positional = parameters(function.__code__)[: function.__code__.co_argcount]
    pairs = zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
    return [*pairs, *sorted((function.__kwdefaults__ or {}).items())]


def cells(function: types.FunctionType, summary: Summary) -> list[tuple[str, types.CellType]]:
    """In order of first use, which renaming a variable does not change."""
    if not function.__closure__:
        return []
    by_name = dict(zip(function.__code__.co_freevars, function.__closure__, strict=True))
    return [(name, by_name[name]) for name in summary.free]


def contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def own_attributes(function: Any) -> dict[str, Any]:
    """A function's attributes, less those that `functools.wraps` copied from the one it wraps."""
    state = instance_dict(function)
    copied = instance_dict(state.get("__wrapped__"))
    return attributes(
        {
            name: part
            for name, part in list(state.items())
            if name not in TRACES.function_attributes and copied.get(name, ABSENT) is not part
        }
    )
