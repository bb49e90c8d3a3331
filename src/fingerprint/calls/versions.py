"""What remains of a function's key when `version=` stands in for its code: the data it reaches."""

from __future__ import annotations

import types
from typing import Any

from ..bytecode.summary import summarise
from ..hashing import kinds
from ..hashing.node import Deferred, IfReadable, Ignoring, Node
from ..hashing.scalars import SCALARS
from ..hashing.walk import Scope
from ..rules.code.attributes import is_our_wrapper, project_function
from ..rules.reading import instance_dict, state_of

_LOOKED_THROUGH = frozenset(
    {kinds.FUNCTION, kinds.VIEW, kinds.MODULE, kinds.METHOD, "lru_cache", "property"}
)
_CODE = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType, property)


def captured_data(root: Any, detail: None, scope: Scope) -> Node:
    """The named values that code reaches, as one flat set, so that helpers may come and go."""
    found: list[tuple[str, Any]] = []
    code: list[Any] = []
    seen: dict[Any, Any] = {}
    wrapped: set[int] = set()
    todo: list[tuple[str, Any]] = [("", root)]
    while todo:
        name, value = todo.pop()
        cls = type(value)
        if cls is Deferred or project_function(value) or issubclass(cls, _CODE):
            ident = (value.rule, id(value.target), value.detail) if cls is Deferred else id(value)
            if ident not in seen:
                seen[ident] = value
                expanded = _expand(value, scope)
                found += _held_code(value, expanded)
                todo.append((name, expanded))
                if (
                    cls is not Deferred
                    and not isinstance(value, type)
                    and not is_our_wrapper(value)
                ):
                    if inner := instance_dict(value).get("__wrapped__"):  # under a decorator
                        wrapped.add(id(inner))
                        todo.append((name, inner))
        elif cls is not Node:
            if cls is not IfReadable or not issubclass(type(value.value), _CODE):
                found.append((name, value))
        elif value.kind in _LOOKED_THROUGH:
            names = value.names or value.labels or ()
            for label, part_name, part in zip(value.labels or (), names, value.values, strict=True):
                if id(part.target if type(part) is Deferred else part) in wrapped:
                    continue
                if label == "closure" and value.kind == kinds.FUNCTION and not name:
                    found.append((part_name, part))  # what a factory was given is never its code
                elif not label.startswith("default of "):
                    todo.append((name + part_name if part_name[:1] in "." else part_name, part))
        elif value.kind == kinds.CODE:
            code += value.code
        elif value.kind == kinds.SET:
            found.append((name, value))
    # The same variable may be read in many places.
    unique = {(n, (type(v), repr(v)) if type(v) in SCALARS else _identity(v)): v for n, v in found}
    parts = sorted(((n.rpartition(".")[2], v) for (n, _), v in unique.items()), key=lambda p: p[0])
    mentions = frozenset(name for item in code for name in summarise(item).mentions)
    labels, values = [name for name, _ in parts], [value for _, value in parts]
    return Node(kinds.CAPTURED_DATA, values, labels=labels, code=tuple(code), mentions=mentions)


def _held_code(value: Any, view: Any) -> list[tuple[str, Any]]:
    """Functions and classes that are an instance's data, as in `Step(min)`."""
    if (
        type(value) is not Deferred
        or type(view) is not Node
        or issubclass(type(value.target), _CODE)
    ):
        return []
    state = state_of(value.target)
    read = [label[1:] for label in view.labels or () if label[1:] in state]
    return [(name, state[name]) for name in read if issubclass(type(state[name]), _CODE)]


def _expand(value: Any, scope: Scope) -> Any:
    if type(value) is Deferred:
        return value.rule(value.target, value.detail, scope)
    if is_our_wrapper(value):
        inner = value.__stands_for__()
        return inner if type(inner) is not Node else Ignoring(inner, frozenset())
    return Node("skipped") if isinstance(value, type) else scope.pickler.describe(value, scope)


def _identity(value: Any) -> int:
    return id(value.value if type(value) is IfReadable else value)
