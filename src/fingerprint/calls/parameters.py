"""Binds a call's arguments to a function's parameters."""

from __future__ import annotations

import inspect
import itertools
import operator
from types import FunctionType
from typing import Any, NamedTuple

from ..bytecode.instructions import decode
from ..rules.code.attributes import project_function

_EMPTY = inspect.Parameter.empty


class Bound(NamedTuple):
    given: list[str]
    values: dict[str, Any]  # with defaults applied


class Parameters:
    def __init__(self, function: Any, innermost: Any) -> None:
        try:
            self._signature = inspect.signature(function)
        except ValueError:  # some builtins have none
            self._signature = inspect.signature(lambda *args, **kwargs: None)
        found = self._signature.parameters.values()
        self.defaults = {parameter.name: parameter.default for parameter in found}
        first = next(iter(self.defaults), None)
        self.own = first if first in ("self", "cls") else None
        # A decorator in between may supply arguments, and tell whether one was given.
        self.decorated = hasattr(project_function(function) or function, "__wrapped__")
        self._shifted = hasattr(inspect.unwrap(function, stop=_shifts), "__wrapped__")
        self._simple = all(p.kind <= p.POSITIONAL_OR_KEYWORD for p in found)
        self._innermost = innermost
        self._seen = self._definition()

    def is_current(self) -> bool:
        return all(map(operator.is_, self._seen, self._definition()))

    def _definition(self) -> tuple[Any, ...]:
        inner = self._innermost
        if type(inner) is not FunctionType:
            return ()
        return inner.__code__, inner.__defaults__, inner.__kwdefaults__

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Bound | None:
        """None if a decorator in between decides which parameter an argument goes to."""
        if self._shifted:
            return None
        if self._simple and not kwargs and len(args) <= len(self.defaults):
            first = dict(zip(self.defaults, args, strict=False))  # Signature.bind is slow
            values = self.defaults | first
            if not any(value is _EMPTY for value in values.values()):
                return Bound(list(first), values)
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            if self.decorated:
                return None
            name = getattr(self._innermost, "__name__", "the function")
            raise TypeError(f"{name}(): {error}") from None
        given = list(bound.arguments)
        bound.apply_defaults()
        return Bound(given, bound.arguments)


def _shifts(wrapper: Any) -> bool:
    """Whether a decorator's wrapper may put an argument of its own before the caller's."""
    if type(wrapper) is not FunctionType or not wrapper.__code__.co_flags & inspect.CO_VARARGS:
        return False
    code = wrapper.__code__
    starred = code.co_varnames[code.co_argcount + code.co_kwonlyargcount]
    ops = [op for op in decode(code) if op.name != "NOP"]
    return any(
        op.name.startswith("STORE_")
        or (after.name in ("LIST_EXTEND", "BINARY_OP") and code.co_argcount == 0)
        for op, after in itertools.pairwise(ops)
        if op.kind == "variable" and op.arg == starred
    )
