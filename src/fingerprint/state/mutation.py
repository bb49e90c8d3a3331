"""Which state the code in a key may change, by following values from variables to where they go.

It sees assignments and the methods of built-in containers. What a library does to its own objects
is seen only by comparing graphs.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Container, Iterable, Mapping
from types import FunctionType, MethodType, ModuleType, NoneType
from typing import Any, NamedTuple

from ..bytecode.operations import Operation
from ..bytecode.places import Place, callee_name, loaded, method_call, only_user, stored
from ..bytecode.shapes import Shapes
from ..bytecode.summary import parameters
from ..hashing.scalars import SCALARS
from ..rules.code.attributes import project_function
from ..rules.generators import LEARNING, moves_when_used
from ..rules.reading import ABSENT, class_attribute
from .methods import all_methods, plain_methods
from .survey import Survey
from .variables import captured

_CONTAINERS = (list, dict, set, deque, bytearray, NoneType)
_MUTATORS = frozenset(
    "append appendleft extend extendleft insert add update subtract setdefault pop popleft popitem "
    "remove discard clear sort reverse rotate move_to_end difference_update intersection_update "
    "symmetric_difference_update".split()
)
_TAKE_OUT = frozenset("get setdefault pop popleft next getattr max min".split())
_COPY = frozenset(
    "copy values items list tuple dict set sorted reversed enumerate zip iter".split()
)
_DEEPEST = 3
# The arguments of BINARY_OP for `+=` and its like.
_IN_PLACE = dict(
    enumerate(
        "__iadd__ __iand__ __ifloordiv__ __ilshift__ __imatmul__ __imul__ __imod__ __ior__ "
        "__ipow__ __irshift__ __isub__ __itruediv__ __ixor__".split(),
        start=13,
    )
)


class Reach(NamedTuple):
    """A value that is a variable's, or lies `inside` it, under some `layers` of new containers."""

    place: Place
    inside: int = 0  # 1 for an item or attribute of it, and 2 for anything deeper
    layers: int = 0

    def wrapped(self) -> Reach:
        return self._replace(layers=min(self.layers + 1, _DEEPEST))

    def item(self) -> Reach:
        if self.layers:
            return self._replace(layers=self.layers - 1)
        return self._replace(inside=min(self.inside + 1, 2))


class Mutations(NamedTuple):
    assigned: frozenset[Place]
    changed: frozenset[Reach]  # in place
    handed: frozenset[Reach]  # given something by a library's method, which may keep it
    operated: frozenset[tuple[Reach, str]]  # changed, if its value turns out to have this method

    def operators_on(self, names: Container[str], inside: int) -> set[str]:
        found = self.operated
        return {method for r, method in found if r.place.name in names and r.inside == inside}


class Flow:
    def __init__(self, survey: Survey, types: Mapping[Place, frozenset[type]]) -> None:
        """`types` are those of the values of each place that is state. None stands for any."""
        self._survey = survey
        self._types = {p: found for p, found in types.items() if not found <= SCALARS - {NoneType}}
        self._named: defaultdict[str, list[FunctionType]] = defaultdict(list)
        self._given: defaultdict[tuple[FunctionType, str], set[Reach]] = defaultdict(set)
        self._locals: defaultdict[tuple[FunctionType, str], set[Reach]] = defaultdict(set)
        self._returns: defaultdict[FunctionType, set[Reach]] = defaultdict(set)
        self._values: defaultdict[tuple[FunctionType, Operation], set[Reach]] = defaultdict(set)
        self._assigned: set[Place] = set()
        self._changed: set[Reach] = set()
        self._handed: set[Reach] = set()
        self._operated: set[tuple[Reach, str]] = set()
        self._grew = True
        self._methods = all_methods(survey)
        self._dormant = plain_methods(survey)
        for function in survey.functions:
            self._named[function.__name__].append(function)
        self._seed()

    def run(self) -> Mutations:
        while self._grew:
            self._grew = False
            for function, shapes in self._survey.shapes.items():
                if function not in self._dormant:
                    for inner, operation in shapes.all_operations():
                        found = self._step(function, inner, operation)
                        self._add(self._values[function, operation], found)
        return Mutations(
            frozenset(self._assigned),
            frozenset(self._changed),
            frozenset(self._handed),
            frozenset(self._operated),
        )

    def _seed(self) -> None:
        outside = {Reach(Place("local", "self"))}
        for function in self._survey.functions:
            for name in parameters(function.__code__):
                if Place("local", name) in self._types:
                    self._given[function, name].add(Reach(Place("local", name)))
        for subject in self._survey.subjects.values():
            if type(subject) is MethodType and (method := project_function(subject.__func__)):
                self._bind(method, [outside])
            elif not issubclass(type(subject), type) and callable(subject):
                if method := project_function(getattr(type(subject), "__call__", None)):  # noqa: B004
                    self._bind(method, [outside])

    def _add(self, known: set[Reach], found: Iterable[Reach]) -> None:
        before = len(known)
        known.update(found)
        self._grew |= len(known) > before

    def _bind(self, function: FunctionType, given: list[set[Reach]], names: Any = ()) -> None:
        """`names` are the keywords of the last arguments, or None for `f(*args, **kwargs)`."""
        if function in self._dormant:
            self._dormant.remove(function)
            self._grew = True
        known = parameters(function.__code__)
        if names is None:  # any item may go to any parameter
            items = [reach.item() for reaches in given for reach in reaches]
            for name in known:
                self._add(self._given[function, name], items)
            return
        positional = known[: len(given) - len(names)]
        for name, reaches in zip([*positional, *names], given, strict=False):
            self._add(self._given[function, name], reaches)

    def _step(self, function: FunctionType, shapes: Shapes, op: Operation) -> Iterable[Reach]:
        inputs = [self._values[function, operand] for operand in op.inputs]
        name, everything = op.name, set().union(*inputs)
        if name in ("global", "free", "local"):
            return self._variable(function, shapes, op)
        if name == "attr":
            return self._attribute(op.arg, everything)
        if name == "call":
            return self._call(function, shapes, op, inputs)
        if name == "item":  # a defaultdict adds what it lacks
            filled = (r for r in inputs[0] if not r.inside and self._may_be([r], defaultdict))
            self._change(filled, shapes, op)
        if name in ("item", "element"):
            return [reach.item() for reach in inputs[0]] if inputs else ()
        if name == "slice":
            return [reach.item().wrapped() for reach in inputs[0]]
        if name in ("container", "tuple"):
            return [reach.wrapped() for reach in everything]
        if name in ("either", "iterate"):
            return everything
        if name in ("return", "yield"):
            self._add(self._returns[function], everything)
        elif name in ("set item", "set slice", "delete item"):
            has_value = name != "delete item" and len(inputs) > 1  # it comes before the container
            self._change(inputs[1] if has_value else inputs[0], shapes, op)
        elif name == "binary" and op.arg in _IN_PLACE and inputs:
            self._operate(_IN_PLACE[op.arg], inputs[0], shapes, op)
        elif place := stored(op):
            self._store(function, shapes, op, place, inputs)
        return ()

    def _is_state(self, function: FunctionType, place: Place) -> bool:
        return place.where == "global" or (
            place.where == "free" and place.name in function.__code__.co_freevars
        )

    def _variable(self, function: FunctionType, shapes: Shapes, op: Operation) -> set[Reach]:
        place = Place(op.name, op.arg)
        if self._is_state(function, place):
            found = {Reach(place)} if place in self._types else set()
        else:
            found = set(self._locals[function, op.arg])
            given = self._given[function, op.arg]
            if given and not _is_replaced(shapes, op):
                found |= given
        self._note_iterators(found)
        return found

    def _note_iterators(self, reaches: set[Reach]) -> None:
        for reach in reaches:
            if not reach.inside and any(map(moves_when_used, self._types.get(reach.place, ()))):
                self._changed.add(reach._replace(layers=0))

    def _attribute(self, name: str, owners: set[Reach]) -> set[Reach]:
        found: set[Reach] = set()
        for method in self._named.get(name, ()):  # a property, or a method that may be passed on
            if method in self._methods:
                self._bind(method, [owners])
                found |= self._returns[method]
            else:
                self._bind(method, [])
        if owners and Place("attr", name) in self._types:
            found.add(Reach(Place("attr", name)))
            self._note_iterators(found)
        elif owners and Place("global", name) in self._types and self._may_be(owners, ModuleType):
            found.add(Reach(Place("global", name)))
        unknown = (reach for reach in owners if self._may_be([reach], NoneType))
        return found | {reach.item() for reach in unknown if not reach.layers}

    def _may_be(self, reaches: Iterable[Reach], classes: Any) -> bool:
        return any(
            reach.inside
            or any(issubclass(cls, classes) for cls in self._types.get(reach.place, ()))
            for reach in reaches
        )

    def _call(
        self, function: FunctionType, shapes: Shapes, op: Operation, inputs: list[set[Reach]]
    ) -> set[Reach]:
        name, method = callee_name(op), method_call(op)
        receiver = self._values[function, method[0]] if method else set()
        found: set[Reach] = set()
        callees = self._callees(function, op)
        for callee in callees:
            if callee.__name__ == "__new__":
                first = [inputs[0]]
            elif method and callee in self._methods:
                first = [receiver]
            else:
                first = []
            self._bind(callee, first + inputs[1:], op.arg)
            found |= self._returns[callee]
        if op.inputs and (place := loaded(op.inputs[0])) in self._types:
            if any(hasattr(cls, "cache_info") for cls in self._types[place]):
                found.add(Reach(place, inside=1))
        if method and name in _MUTATORS:
            containers = {r for r in receiver if self._may_be([r], _CONTAINERS)}
            self._change({r for r in containers if not (callees and r.inside)}, shapes, op)
        if not callees:
            self._library_call(shapes, op, inputs, receiver if method else None)
        sources = receiver if method else set().union(*inputs[1:])
        if name in _TAKE_OUT:
            found |= {reach.item() for reach in sources}
        elif name in _COPY:
            copies = {reach.item().wrapped() for reach in sources}
            pairs = name in ("items", "enumerate", "zip")
            found |= {reach.wrapped() for reach in copies} if pairs else copies
        return found

    def _library_call(
        self, shapes: Shapes, call: Operation, inputs: list[set[Reach]], receiver: set[Reach] | None
    ) -> None:
        name = callee_name(call)
        known = [reach for reach in receiver or () if not reach.inside]
        if receiver is None or name == "shuffle" or self._may_be(known, ModuleType):
            if name != "print":
                self._library_function(shapes, call, inputs)
        elif name in LEARNING:
            self._change(receiver, shapes, call)
        elif _is_for_effect(call):
            unknown = {reach for reach in receiver if self._may_be([reach], NoneType)}
            self._change(unknown, shapes, call, perhaps=True)

    def _library_function(self, shapes: Shapes, call: Operation, inputs: list[set[Reach]]) -> None:
        """It may write to an argument: `heappush(heap, x)`, or `add(a, b, out=a)`."""
        keywords = dict(zip(reversed(call.arg or ()), reversed(inputs), strict=False))
        is_statement = only_user(call, "drop") and len(inputs) > 1 + len(keywords)
        first = inputs[1] if is_statement else set()
        containers = {r for r in first if not r.inside and self._may_be([r], (list, dict, set))}
        self._change(containers | keywords.get("out", set()), shapes, call)
        self._operated.update((r, "__setitem__") for r in _exposed(first, shapes, call))

    def _operate(self, method: str, reaches: set[Reach], shapes: Shapes, op: Operation) -> None:
        """`x += y` changes a list and not a number, so it depends on the type."""
        for reach in _exposed(reaches, shapes, op):
            self._operated.add((reach, method))
            classes = () if reach.inside else self._types.get(reach.place, ())
            if any(class_attribute(cls, method) is not ABSENT for cls in classes):
                self._changed.add(reach)

    def _callees(self, function: FunctionType, call: Operation) -> list[FunctionType]:
        callee = call.inputs[0]
        if callee.name == "attr":
            return self._named.get(callee.arg, [])
        place = loaded(callee)
        if place and self._is_state(function, place):
            value = captured(function, place.name).get()
            if issubclass(type(value), type):  # it may hand out one instance again and again
                value = getattr(class_attribute(value, "__new__"), "__func__", None)
            found = []
            for _ in range(_DEEPEST):  # under decorators
                if type(value) is MethodType:
                    return []  # its `self` is bound already
                found.append(project_function(value))
                value = (
                    getattr(value, "__dict__", {}).get("__wrapped__") if callable(value) else None
                )
            return [f for f in found if f is not None and f in self._survey.functions]
        if callee.name == "other" or not self._values[function, callee]:
            return []
        # A function that comes out of a table or an argument may be any that is no method.
        return [f for f in self._survey.functions if f.__code__.co_varnames[:1] != ("self",)]

    def _store(
        self, function: FunctionType, shapes: Shapes, op: Operation, place: Place, inputs: Any
    ) -> None:
        if place.where == "attr":
            if owners := _exposed(inputs[-1], shapes, op):
                self._assigned.add(place)
                self._change({r for r in owners if self._may_be([r], NoneType)}, shapes, op)
        elif self._is_state(function, place):
            self._assigned.add(place)
        elif inputs:
            self._add(self._locals[function, place.name], inputs[0])

    def _change(
        self, reaches: Iterable[Reach], shapes: Shapes, op: Operation, perhaps: bool = False
    ) -> None:
        (self._handed if perhaps else self._changed).update(_exposed(reaches, shapes, op))


def _exposed(reaches: Iterable[Reach], shapes: Shapes, op: Operation) -> list[Reach]:
    """Those that a change would touch. A lazy load may finish what it makes."""
    making = {place for fill in shapes.lazy if op.at in fill.body for place in fill.sets}
    return [reach for reach in reaches if not reach.layers and reach.place not in making]


def _is_for_effect(call: Operation) -> bool:
    """A statement such as `index.insert_row(row)`, whose only point is to change something."""
    return bool(only_user(call, "drop")) and any(map(_uses_a_local, call.inputs[1:]))


def _uses_a_local(operation: Operation) -> bool:
    if operation.name == "local":
        return bool(operation.arg != "self")
    return any(map(_uses_a_local, operation.inputs))


def _is_replaced(shapes: Shapes, load: Operation) -> bool:
    """Whether a parameter was given another value on every way here, as in `row = dict(row)`."""
    program = shapes.program
    stores = (op for op in program.operations if (op.name, op.arg) == ("set local", load.arg))
    return any(op.at < load.at and load.at not in program.reachable(0, op.at) for op in stores)
