"""The variables that a key's code is seen to assign, or to change as one does a list or a dict.

This only tells early what a run would show. All else is found by comparing graphs.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Iterator
from types import FunctionType, MappingProxyType

from ..bytecode.operations import Operation
from ..bytecode.places import callee_name, method_call, only_user, stored
from ..bytecode.shapes import CONSTRUCTORS
from ..bytecode.summary import summarise
from ..origins.libraries import library_of_class
from ..rules.generators import LEARNING, moves_when_used
from ..rules.reading import ABSENT
from ..tables import once
from .containers import base_of
from .referents import INSIDE, Referent, Referents
from .survey import Ident, Survey, functions_behind
from .variables import Variable, attribute, captured, omitted

# What a container can do and its read-only twin cannot.
_CHANGING = {*dir(list), *dir(dict), *dir(set), *dir(deque)}
_CHANGING -= {*dir(tuple), *dir(MappingProxyType), *dir(frozenset)}
_IN_PLACE = range(13, 26)  # the arguments of BINARY_OP for `+=` and its like


class Assigning:
    def __init__(self, survey: Survey, overlooked: Collection[Ident]) -> None:
        self._survey, self._overlooked = survey, overlooked
        self._referents = Referents(survey)

    @once
    def variables(self) -> list[Variable]:
        found = {v.ident: v for v in self._candidates() if self._is_in_key(v)}
        return list(found.values())

    def _candidates(self) -> Iterator[Variable]:
        for function in _callable_functions(self._survey):
            for shapes, op in self._survey.shapes[function].all_operations():
                filling = any(op.at in fill.body for fill in shapes.fills)
                for variable in self._assigned(function, op):
                    if variable.ident not in self._overlooked:
                        yield variable
                for changed, value in self._changed(function, op):
                    # A fill, or a statement that adds, is what an overlooked variable is for.
                    is_kept = changed is not None and changed.ident in self._overlooked
                    if changed and not (is_kept and (filling or not _is_unknown(value))):
                        yield changed

    def _assigned(self, function: FunctionType, op: Operation) -> Iterator[Variable]:
        place = stored(op)
        if place and place.where == "attr" and op.inputs:
            for owner in self._referents.of(function, op.inputs[-1]):
                if not _is_unknown(owner.value):
                    yield attribute(owner.value, place.name)
        elif place and (place.where == "global" or place.name in function.__code__.co_freevars):
            yield captured(function, place.name)

    def _changed(self, function: FunctionType, op: Operation) -> list[Referent]:
        def referents(position: int) -> list[Referent]:
            return self._referents.of(function, op.inputs[position])

        if not op.inputs:
            return []
        if op.name in ("set item", "set slice", "delete item"):
            has_value = op.name != "delete item" and len(op.inputs) > 1
            return referents(int(has_value))
        if op.name == "set attr":
            return [found for found in referents(-1) if _is_unknown(found.value)]
        if op.name == "item":  # a defaultdict adds what it lacks
            return [found for found in referents(0) if type(found.value) is defaultdict]
        if op.name == "binary" and op.arg in _IN_PLACE:
            return [found for found in referents(0) if base_of(found.value)]
        if op.name != "call":
            return []
        if (call := method_call(op)) and (call[1] in _CHANGING or call[1] in LEARNING):
            receivers = self._referents.of(function, call[0])
            changing = [r for r in receivers if _is_unknown(r.value) or base_of(r.value)]
            return receivers if call[1] in LEARNING else changing
        handed = [call[0], *op.inputs[1:]] if call else op.inputs[1:]
        used = (r for part in handed for r in self._referents.of(function, part))
        found = [r for r in used if moves_when_used(type(r.value))]
        is_statement = only_user(op, "drop") and len(op.inputs) > 1 + len(op.arg or ())
        if is_statement and callee_name(op) != "print" and _is_function(referents(0)):
            found += (r for r in referents(1) if base_of(r.value))  # `heappush(heap, x)`
        return found

    def _is_in_key(self, variable: Variable) -> bool:
        survey = self._survey
        if variable.where != "attr" and variable.name in survey.ignored:
            return False
        if variable.ident in survey.known or variable.where == "local":
            return True
        nodes = survey.nodes_of.get(id(variable.holder), ()) if variable.where == "attr" else ()
        return bool(nodes) and not any(variable.name in omitted(node) for node in nodes)


def _is_unknown(value: object) -> bool:
    """Whether it says nothing of what the code will find."""
    return value is INSIDE or value is None or value is ABSENT


def _is_function(callees: list[Referent]) -> bool:
    """Whether it is a library's function, and neither a method nor the project's."""
    return any(
        found.variable and found.variable.where != "attr" and not functions_behind(found.value)
        for found in callees
    )


def _callable_functions(survey: Survey) -> list[FunctionType]:
    """A class comes with all its methods, but a plain one runs only if some code names it."""
    dormant = set()
    for cls in survey.subjects.values():
        if issubclass(type(cls), type) and not library_of_class(cls):
            is_plain = not any(map(library_of_class, cls.__mro__[:-1]))
            for name, member in vars(cls).items():
                if name in CONSTRUCTORS or (is_plain and not name.startswith("__")):
                    dormant |= {(name, function) for function in functions_behind(member)}
    asleep = {function for _, function in dormant} - set(survey.entries)
    found = [f for f in survey.functions if f not in asleep and f.__name__ not in CONSTRUCTORS]
    found += (f for f in survey.entries if f.__name__ in CONSTRUCTORS and f in survey.functions)
    for function in found:
        names = summarise(function.__code__).names - {*CONSTRUCTORS}
        woken = {f for name, f in dormant if name in names and f in asleep}
        asleep -= woken
        found += (f for f in survey.functions if f in woken)
    return found
