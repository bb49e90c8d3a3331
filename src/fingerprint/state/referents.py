"""Which of a key's objects an expression in its code stands for, as far as its spelling shows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from types import FunctionType
from typing import Any, NamedTuple

from ..bytecode.operations import Operation
from ..bytecode.places import method_call
from ..origins.libraries import library_of_class
from ..tables import once
from .survey import Survey, functions_behind
from .variables import Variable, captured, on_object_or_class

INSIDE: Any = object()  # an item of a variable's value, or something further in


class Referent(NamedTuple):
    variable: Variable | None  # the last one on the way
    value: Any


class Referents:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey

    def of(self, function: FunctionType, operation: Operation) -> list[Referent]:
        return list(self._of(function, operation, frozenset()))

    def _of(
        self, function: FunctionType, op: Operation, passed: frozenset[str]
    ) -> Iterator[Referent]:
        is_captured = op.name == "free" and op.arg in function.__code__.co_freevars
        if op.name == "global" or is_captured:
            variable = captured(function, op.arg)
            yield Referent(variable, variable.get())
        elif op.name in ("local", "free") and op.arg not in passed:
            yield from self._local(function, op.arg, passed | {op.arg})
        elif op.name in ("either", "iterate"):
            for choice in op.inputs:
                yield from self._of(function, choice, passed)
        elif op.name == "attr" and op.inputs:
            for owner in self._of(function, op.inputs[0], passed):
                if owner.value is INSIDE or owner.value is None:
                    yield owner._replace(value=INSIDE)
                else:
                    variable = on_object_or_class(owner.value, op.arg)
                    yield Referent(variable, variable.seen())
        elif op.name in ("item", "element") and op.inputs:
            yield from (r._replace(value=INSIDE) for r in self._of(function, op.inputs[0], passed))
        elif (call := method_call(op)) and call[1] in ("get", "setdefault", "values"):
            for found in self._of(function, call[0], passed):
                if issubclass(type(found.value), dict):
                    yield found._replace(value=INSIDE)

    def _local(
        self, function: FunctionType, name: str, passed: frozenset[str]
    ) -> Iterator[Referent]:
        operations = (op for _, op in self._survey.shapes[function].all_operations())
        stores = [op for op in operations if (op.name, op.arg) == ("set local", name) and op.inputs]
        for store in stores:
            yield from self._of(function, store.inputs[0], passed)
        if stores:  # `row = dict(row)`
            return
        if function in self._survey.entries and name in self._arguments:
            yield Referent(Variable("local", function, name), self._arguments[name])
        elif name in self._defaults.get(function, ()):
            variable = Variable("local", function, name)
            yield Referent(variable, variable.get())
        elif function.__code__.co_varnames[:1] == (name,):
            yield from (Referent(None, owner) for owner in self._owners.get(function, ()))

    @once
    def _arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self._survey.arguments() if value is not None}

    @once
    def _defaults(self) -> dict[FunctionType, set[str]]:
        found: defaultdict[FunctionType, set[str]] = defaultdict(set)
        for _, _, variable in self._survey.held:
            if variable.where == "local":
                found[variable.holder].add(variable.name)
        return found

    @once
    def _owners(self) -> dict[FunctionType, list[Any]]:
        """For each method, the objects in the key that have it."""
        survey = self._survey
        holders = (v.holder for _, _, v in survey.held if v.where == "attr")
        objects = {id(obj): obj for obj in [*survey.subjects.values(), *holders]}
        instances: defaultdict[type, list[Any]] = defaultdict(list)
        for obj in objects.values():
            if issubclass(type(obj), type):
                instances.setdefault(obj, [])
            else:
                instances[type(obj)].append(obj)
        found: defaultdict[FunctionType, list[Any]] = defaultdict(list)
        for cls, owners in instances.items():
            for base in (base for base in cls.__mro__ if not library_of_class(base)):
                for member in vars(base).values():
                    if type(member) is not staticmethod:
                        for method in functions_behind(member):
                            found[method] += [cls] if type(member) is classmethod else owners
        return found
