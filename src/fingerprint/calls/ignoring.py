"""`ignore=`: parameters, captured variables, attributes, and waivers for inputs."""

from __future__ import annotations

import builtins
import functools
import inspect
import sys
from collections.abc import Hashable, Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from ..bytecode.shapes import shapes_of, stores_anything
from ..bytecode.summary import parameters, summarise
from ..hashing import kinds
from ..hashing.node import Ignoring, Node
from ..origins.libraries import library_of_class, library_of_namespace, namespace_of
from ..rules.code.functions import binding
from ..rules.reading import ABSENT, instance_dict
from ..state.survey import self_of, unwrapped
from ..state.variables import attribute, captured, omitted, variables
from ..tables import once

_MOST_SEARCHED = 20_000


def names_from(ignore: str | Iterable[str]) -> frozenset[str]:
    return frozenset([ignore] if isinstance(ignore, str) else ignore)


def innermost(function: Any) -> Any:
    """The function under any decorators, `partial` and method binding."""
    while True:
        function = inspect.unwrap(function)
        if isinstance(function, functools.partial):
            function = function.func
        elif isinstance(function, MethodType):
            function = function.__func__
        else:
            return function


def is_defined_in_class(function: Any) -> bool:
    scope = getattr(function, "__qualname__", "").rpartition(".")[0]
    return bool(scope) and not scope.endswith(">")  # as "<locals>" does


class Ignores:
    def __init__(
        self, names: str | Iterable[str], function: Any, given: Iterable[str] = ()
    ) -> None:
        """`given` are the names that the caller leaves out itself, such as parameters."""
        self.names = names_from(names)
        if wrong := [name for name in self.names if not isinstance(name, str) or not name]:
            raise ValueError(f"ignore= takes names, not {wrong[0]!r}")
        self.waivers = tuple(sorted(name for name in self.names if _is_waiver(name)))
        self.variables = frozenset(name for name in self.names if name.isidentifier())
        self._function, self._given = function, frozenset(given)
        self._attributes = [
            name.split(".") for name in sorted(self.names - self.variables - {*self.waivers})
        ]
        inner = innermost(function)
        is_function = isinstance(inner, FunctionType)
        own = {name for name in self.variables if is_function and binding(inner, name) is not None}
        self._of_helpers = self.variables - own - self._given
        self._unmet = {*self._of_helpers, *map(".".join, self._attributes)}
        self._owner = self_of(function)
        roots = {name.partition(".")[0]: name for name in self._unmet}
        unknown = roots.keys() - self._given - ({"self"} if self._owner is not None else set())
        if unknown and (reached := _names_reached(function)) is not None:
            unreached = {name for name in unknown - reached if not _is_a_global(name, inner)}
            if unreached:
                raise _unknown(roots[min(unreached)], getattr(inner, "__name__", "the function"))

    def __bool__(self) -> bool:
        return bool(self.names)

    def __getstate__(self) -> dict[str, Any]:
        """Without the addresses of this process."""
        return {name: value for name, value in vars(self).items() if name != "_identities"}

    @once
    def _identities(self) -> frozenset[Hashable]:
        inner = innermost(self._function)
        found: list[Hashable] = [(id(inner), name) for name in self.variables]  # defaults
        if isinstance(inner, FunctionType):
            found += filter(None, (binding(inner, name) for name in self.variables))
        if self._of_helpers or self._attributes:
            found.append(self._edit)
        return frozenset(found)

    def apply(self, value: Any) -> Any:
        """For a part of the key that holds code."""
        if not self.names:
            return value
        if self._owner is not None:
            value = self.without_attributes("self", self._owner, value)
        return Ignoring(value, self._identities)

    def without_attributes(self, root: str, obj: Any, part: Any) -> Any:
        """`part` stands for `obj`, which code knows as `root`."""
        editors = set()
        for first, *steps, last in self._attributes:
            if first == root:
                owner = obj
                for step in steps:
                    owner = attribute(owner, step).seen()
                editors.add(_Omit(id(owner), last))
                exists = attribute(owner, last).seen() is not ABSENT
                if exists or last in _attributes_named(self._function, owner):
                    self._unmet.discard(".".join([first, *steps, last]))
        return Ignoring(part, frozenset(editors)) if editors else part

    def apply_to_argument(self, name: str, obj: Any, part: Any) -> Any:
        """An argument's methods are helpers too."""
        if not self._attributes and not self._of_helpers:
            return part
        return Ignoring(self.without_attributes(name, obj, part), frozenset({self._edit}))

    def check(self, function: str) -> None:
        """After a key was made: every name must have been met by now."""
        if self._unmet:
            raise _unknown(min(self._unmet), function)

    def _edit(self, node: Node, subject: Any) -> None:
        if node.kind not in (kinds.FUNCTION, kinds.VIEW, kinds.MODULE):
            return
        if node.kind == kinds.FUNCTION:
            named = self._of_helpers & summarise(subject.__code__).names
            self._unmet -= named & subject.__globals__.keys()
            self._unmet -= self._of_helpers & _assigned_globals(subject)
        for position, variable in reversed(list(variables(node, subject))):
            if variable.where not in ("global", "free"):
                continue
            if variable.name in self._of_helpers:
                self._unmet.discard(variable.name)
                node.drop(position)
            elif self._attributes:
                part = node.values[position]
                node.values[position] = self.without_attributes(
                    variable.name, unwrapped(part), part
                )


class _Omit(NamedTuple):
    """An editor that takes one attribute out of one object."""

    owner: int
    name: str

    def __call__(self, node: Node, subject: Any) -> None:
        if id(subject) == self.owner:
            for position, variable in reversed(list(variables(node, subject))):
                if variable.name == self.name:
                    node.drop(position)
            node.assigns -= {self.name}
            vars(node)["omitted"] = {*omitted(node), self.name}


def _is_waiver(name: str) -> bool:
    """An environment variable or a pattern of files, and so neither a name nor an attribute."""
    is_dotted = all(part.isidentifier() for part in name.split("."))
    return not is_dotted and (name[0] in "$.~" or any(mark in name for mark in "/\\*"))


def _unknown(name: str, function: str) -> ValueError:
    hint = f'; for a file, write "./{name}"' if not name.isidentifier() else ""
    return ValueError(
        f"ignore= names {name!r}, which is neither a parameter of {function} nor a variable or "
        f"attribute that it reaches{hint}"
    )


def _assigned_globals(function: FunctionType) -> set[str]:
    code = function.__code__
    assigned = shapes_of(code).assigned if stores_anything(code) else ()
    return {place.name for place in assigned if place.where == "global"}


def _is_a_global(name: str, function: Any) -> bool:
    """Whether the methods of an argument could use it, which only a call will show."""
    if type(function) is not FunctionType or not parameters(function.__code__):
        return False
    modules = (module for module in list(sys.modules.values()) if type(module) is ModuleType)
    namespaces = [function.__globals__, *map(namespace_of, modules)]
    return any(name in names and library_of_namespace(names) is None for names in namespaces)


def _attributes_named(function: Any, owner: Any) -> set[str]:
    """An attribute need not exist before the first call, if the code names it."""
    return _search([function, type(owner)])[0]


def _names_reached(function: Any) -> set[str] | None:
    """The names in all the code that a function reaches, or None if that is not yet known."""
    if is_defined_in_class(innermost(function)):  # that class is still being made
        return None
    names, complete = _search([function])
    return names if complete else None


def _search(todo: list[Any]) -> tuple[set[str], bool]:
    """Only looks, since it runs as a function is decorated: nothing is imported or hashed."""
    names: set[str] = set()
    complete, seen = True, set()
    for obj in todo:
        cls = type(obj)
        if id(obj) in seen:
            continue
        seen.add(id(obj))
        if len(seen) > _MOST_SEARCHED:
            return names, False
        if cls is FunctionType and library_of_namespace(obj.__globals__) is None:
            summary = summarise(obj.__code__)
            names |= {*summary.names, *summary.free, *_assigned_globals(obj)}
            values = {name: captured(obj, name).get() for name in (*summary.globals, *summary.free)}
            missing = {name for name, value in values.items() if value is ABSENT}
            complete &= not summary.imports and missing <= {obj.__name__, *vars(builtins)}
            todo += [*values.values(), *(obj.__defaults__ or ()), *vars(obj).values()]
        elif issubclass(cls, ModuleType):
            if library_of_namespace(namespace_of(obj)) is None:
                todo += namespace_of(obj).values()
        elif issubclass(cls, type):
            if library_of_class(obj) is None:
                todo += [*obj.__bases__, *vars(obj).values()]
        elif cls in (list, tuple, dict):
            todo += filter(callable, obj.values() if cls is dict else obj)
        else:
            if cls in (functools.partial, MethodType, property, classmethod, staticmethod):
                held = ("func", "__func__", "__self__", "fget")
                todo += [getattr(obj, name, None) for name in held]
            todo += [cls, *instance_dict(obj).values()]
    return names, complete
