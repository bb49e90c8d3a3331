"""Proves that a variable is write-only, a memo or a lazy load."""

from __future__ import annotations

import collections
import enum
import functools
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from ..bytecode.fills import Fill
from ..bytecode.places import Place, loaded, method_call, only_user
from ..bytecode.shapes import Shapes, shapes_of
from ..bytecode.tallies import Tally
from ..hashing import kinds
from ..rules.code.attributes import project_function
from ..rules.reading import ABSENT, class_attribute
from ..tables import ById
from . import chance
from .basis import Basis, of_attributes, of_fills
from .kept import Stretch
from .neighbours import count_on, own_functions, read_memo
from .survey import Access, Ident, Survey
from .variables import Variable

_cached_properties: ById[tuple[str, ...]] = ById()


class Kind(enum.Enum):
    WRITE_ONLY = enum.auto()
    MEMO = enum.auto()
    LAZY = enum.auto()


class Proof(NamedTuple):
    variable: Variable
    kind: Kind
    basis: Basis
    code: frozenset[CodeType] = frozenset()  # that fills it
    fills: frozenset[Stretch] = frozenset()
    is_needed: bool = False  # by code outside the key


def cached_properties(cls: type) -> tuple[str, ...]:
    found = _cached_properties.get(cls)
    if found is None:
        names = {name for base in cls.__mro__ for name in vars(base)}
        lazy = [n for n in names if isinstance(class_attribute(cls, n), functools.cached_property)]
        found = _cached_properties.set(cls, tuple(sorted(lazy)))
    return found


def is_empty(value: Any) -> bool:
    return value is ABSENT or value is None or value is False


class Prover:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._candidates: dict[Ident, Variable] = {}
        names = {place.name for shapes in survey.storing.values() for place in shapes.candidates}
        self._lazy_names: set[str] = set()
        if names or any(shapes.loosely_assigned for shapes in survey.storing.values()):
            self._find_candidates(names)
        for node, subject in survey.subjects.items():
            if node.kind in (kinds.OBJECT, kinds.VIEW, kinds.TOKENIZER, kinds.REDUCED):
                for name in cached_properties(type(subject)):
                    if node.kind != kinds.VIEW or f".{name}" in (node.labels or ()):
                        self._candidates[id(subject), name] = Variable("attr", subject, name)

    def _find_candidates(self, names: set[str]) -> None:
        survey = self._survey
        fills = [fill for shapes in survey.shapes.values() for fill in shapes.lazy]
        for fill in fills:
            self._lazy_names |= {place.name for place in self._filled_by(fill)}
        names = names | self._lazy_names
        if not names:
            return
        for variable in [*(found for _, _, found in survey.held), *survey.blind]:
            if variable.name in names:
                self._candidates[variable.ident] = variable
        if not self._lazy_names:
            return
        # An attribute that is not there yet is in no node.
        for node, subject in survey.subjects.items():
            names_itself = node.kind == kinds.FUNCTION and node.name in (node.names or ())
            if names_itself or node.kind in (kinds.OBJECT, kinds.TOKENIZER):
                for name in self._lazy_names & _set_by_own_methods(subject):
                    self._candidates[id(subject), name] = Variable("attr", subject, name)

    def proofs(self) -> Iterator[Proof]:
        for variable in self._candidates.values():
            found = self._write_only(variable) or self._memo(variable) or self._lazy(variable)
            if found:
                yield found

    def _write_only(self, variable: Variable) -> Proof | None:
        allowed = tallies_for(variable.seen())
        uses = self._survey.uses(variable, exactly=True) if allowed else None
        if not uses or self._is_changed_for_the_caller(variable, uses):
            return None
        found = [shapes.tallied.get(place) for _, shapes, place in uses]
        if all(tallies and tallies <= allowed for tallies in found):
            is_needed = count_on(variable, set(), self._survey)
            return Proof(variable, Kind.WRITE_ONLY, {}, is_needed=is_needed)
        return None

    def _memo(self, variable: Variable) -> Proof | None:
        uses = self._survey.uses(variable, exactly=False) if type(variable.get()) is dict else None
        if not uses or not all(place in shapes.memos for _, shapes, place in uses):
            return None
        fills = [
            (function, fill) for function, shapes, place in uses for fill in shapes.memos[place]
        ]
        if not all(fill.fixed_key for _, fill in fills) and len({f.text for _, f in fills}) > 1:
            return None  # two ways to fill one key
        if len({(fill.key, fill.text) for _, fill in fills}) > len({fill.key for _, fill in fills}):
            return None
        if any(fill.place in fill.reads for _, fill in fills):
            return None
        if any(chance.is_fresh(chance.names_in_fill(*fill, self._survey)) for fill in fills):
            return None  # such as a table of pseudonyms
        proof = self._filled(variable, Kind.MEMO, fills)
        is_product = not any(_reads_back(shapes, place) for _, shapes, place in uses)
        if proof and (is_product or read_memo(variable, self._survey)):
            return proof._replace(is_needed=True)
        return proof

    def _lazy(self, variable: Variable) -> Proof | None:
        is_property = variable.name in cached_properties(type(variable.holder))
        if not is_property and variable.name not in self._lazy_names:
            return None
        uses = self._survey.uses(variable, exactly=False)
        if uses is None and not is_property:
            return None
        if is_property:
            return self._property(variable, uses or [])
        fills = self._loads_of(variable, uses or [])
        if not fills or self._is_changed_for_the_caller(variable, uses or []):
            return None
        return self._filled(variable, Kind.LAZY, fills)

    def _filled_by(self, fill: Fill) -> set[Place]:
        """What a lazy load sets itself, or through helpers such as `load()`."""
        helpers = (self._survey.shapes[helper] for helper in self._helpers(fill))
        found = {*fill.sets, *(place for shapes in helpers for place in shapes.assigned)}
        return {place for place in found if place.where != "local"}

    def _helpers(self, fill: Fill) -> list[FunctionType]:
        """The functions that a fill names, and that set something with no test of their own."""
        names = {place.name for place in fill.reads}
        return [
            function
            for function, shapes in self._survey.shapes.items()
            if function.__name__ in names
            and shapes.needs_no_argument
            and any(place.where != "local" for place in shapes.loosely_assigned)
        ]

    def _loads_of(self, variable: Variable, uses: list[Access]) -> list[tuple[FunctionType, Fill]]:
        """The one way in which a variable is loaded, if nothing can tell whether it has been."""
        users = {function for function, _, _ in uses}
        fills = [
            (function, fill)
            for function, shapes in self._survey.shapes.items()
            for fill in shapes.lazy
            if {variable.place, fill.place} <= self._filled_by(fill)
            if function in users or not users.isdisjoint(self._helpers(fill))
        ]
        if len({fill.text for _, fill in fills}) != 1:
            return []
        fill = fills[0][1]
        helpers = self._helpers(fill)
        setters = (f for f in helpers if variable.place in self._survey.shapes[f].assigned)
        if any(map(self._is_called_without_a_test, setters)):
            return []
        if any(_can_tell(use, fills) for use in uses if use[0] not in helpers):
            return []
        return fills if self._is_in_use(fill) else []

    def _is_called_without_a_test(self, helper: FunctionType) -> bool:
        names = {Place(where, helper.__name__) for where in ("global", "free", "attr")}
        return any(not names.isdisjoint(shapes.loose) for shapes in self._survey.shapes.values())

    def _is_in_use(self, fill: Fill) -> bool:
        """A function such as `setup()`, which never uses what it loads, is called for the load."""
        group, helpers = self._filled_by(fill), self._helpers(fill)
        for function, shapes in self._survey.shapes.items():
            if function not in helpers and not group.isdisjoint(shapes.touched):
                only_loads = shapes.needs_no_argument and group.isdisjoint(shapes.loose)
                if not only_loads or any(other.returns for other in shapes.lazy):
                    return True
        return False

    def _filled(
        self, variable: Variable, kind: Kind, fills: list[tuple[FunctionType, Fill]]
    ) -> Proof | None:
        by_owner = any(fill.uses_owner for _, fill in fills)
        is_instance = variable.where == "attr" and not issubclass(type(variable.holder), type)
        if by_owner and not is_instance:
            if any(function.__code__.co_varnames[:1] != ("cls",) for function, _ in fills):
                return None  # each instance would fill the one variable in its own way
        return Proof(
            variable,
            kind,
            of_fills(variable, fills, self._survey),
            frozenset(fill.code for _, fill in fills),
            frozenset((fill.code, fill.steps) for _, fill in fills),
            count_on(variable, {fill.text for _, fill in fills}, self._survey),
        )

    def _property(self, variable: Variable, uses: list[Access]) -> Proof | None:
        if any(place in shapes.assigned for _, shapes, place in uses):
            return None
        getter = class_attribute(type(variable.holder), variable.name).func
        code = frozenset({getter.__code__} if type(getter) is FunctionType else ())
        basis = of_attributes(variable, {getter.__name__}, self._survey)
        fills = frozenset((own, None) for own in code if project_function(getter))
        return Proof(variable, Kind.LAZY, basis, code, fills)

    def _is_changed_for_the_caller(self, variable: Variable, uses: list[Access]) -> bool:
        """`doc.tokens.append(word)` on an argument is the function's work. A count is not."""
        survey = self._survey
        direct = [shapes.tallied.get(place) for f, shapes, place in uses if f is survey.entry]
        if variable.where != "attr" or all(tallies == {Tally.COUNT} for tallies in direct):
            return False
        arguments = (value for name, value in survey.arguments() if name not in ("", "self", "cls"))
        return any(value is variable.holder for value in arguments)


def _reads_back(shapes: Shapes, place: Place) -> bool:
    """Whether code takes a value from a memo, and does not only test and fill it."""
    for _, operation in shapes.all_operations():
        call = method_call(operation)
        if operation.name == "item" and place in map(loaded, operation.inputs[:1]):
            return True
        if call and loaded(call[0]) == place and not only_user(operation, "drop"):
            return True
    return False


def _can_tell(use: Access, fills: list[tuple[FunctionType, Fill]]) -> bool:
    """Whether a function could act in one way before this lazy load, and in another after it."""
    function, shapes, place = use
    if place in shapes.loosely_assigned:
        return True
    if any(other.place == place and (function, other) not in fills for other in shapes.lazy):
        return True
    tested, loaders = fills[0][1].place, {loader.__name__ for loader, _ in fills}
    reads = shapes.reads(place)
    return not all(r.needs_value or tested in r.tested or r.called & loaders for r in reads)


def tallies_for(value: Any) -> set[Tally]:
    """The ways of adding to a value that leave it a count or a log."""
    cls = type(value)
    if issubclass(cls, (int, float)) and cls is not bool:
        return {Tally.COUNT, Tally.SUM}
    if cls is list:
        return {Tally.SUM, Tally.APPEND}
    starts_at_zero = cls is collections.defaultdict and value.default_factory in (int, float)
    if cls is collections.Counter or starts_at_zero:
        # Counting by a computed key is what these two are for, and the counts are then data.
        return {Tally.NAMED_ITEM} if _holds_only_numbers(value) else set()
    if cls is dict and _holds_only_numbers(value):
        return {Tally.NAMED_ITEM, Tally.ITEM}
    return set()


def _holds_only_numbers(mapping: dict[Any, Any]) -> bool:
    return all(issubclass(cls, (int, float)) for cls in set(map(type, mapping.values())))


def _set_by_own_methods(obj: Any) -> set[str]:
    stores = (place for f, _ in own_functions(obj) for place in shapes_of(f.__code__).assigned)
    return {place.name for place in stores if place.where == "attr"}
