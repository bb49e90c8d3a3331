"""How a function, with all that is nested in it, uses each variable and attribute.

A place is listed under a shape only if every use of it in this code fits that shape.
"""

from __future__ import annotations

import dis
import weakref
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from ..tables import ById
from .fills import Fill, Fills
from .locks import reachable_without
from .operations import Operation, Program
from .places import Place, callee_name, loaded, method_call, spelling, stored
from .summary import parameters
from .tallies import Tally, statements

CONSTRUCTORS = ("__init__", "__post_init__")
_LOOKING = frozenset("get keys values items copy index count".split())
_STORES = frozenset(dis.opmap[f"STORE_{where}"] for where in ("GLOBAL", "DEREF", "ATTR", "SUBSCR"))
_DELETES = frozenset(dis.opmap[f"DELETE_{where}"] for where in ("GLOBAL", "DEREF", "ATTR"))
_FILLING = frozenset({"append", "extend", "setdefault"})


class Read(NamedTuple):
    """A load outside any fill."""

    tested: frozenset[Place]  # the lazy loads that every way here has passed
    called: frozenset[str]  # and the functions
    needs_value: bool  # None would raise here


class Shapes:
    def __init__(self, code: CodeType) -> None:
        self.program = program = Program(code)
        self._code = weakref.ref(code)  # a table keeps this for as long as the code lives
        self.nested: dict[Operation, Shapes] = {
            op: shapes_of(op.arg) for op in program.operations if type(op.arg) is CodeType
        }
        self._uses: defaultdict[Place, list[Operation]] = defaultdict(list)
        for operation in program.operations:
            place = loaded(operation) or stored(operation)
            if place and not _sets_up_self(operation, code):
                self._uses[place].append(operation)
        fills = Fills(code, program)
        self.needs_no_argument = fills.needs_no_argument()
        self.fills = _outermost(list(fills))
        self.statements = list(statements(program))
        self._tallies = {use: found.tally for found in self.statements for use in found.uses}
        self._reads: dict[Place, list[Read]] = {}

        self.touched = set(self._uses)
        self.assigned = {place for place, uses in self._uses.items() if any(map(stored, uses))}
        self.tallied = {place: ways for place in self._uses if (ways := self._tallies_of(place))}
        self.memos = {place: found for place in self._uses if (found := self._memo_fills(place))}
        self.looked_at = {p for p, uses in self._uses.items() if all(map(_only_looks, uses))}
        self.lazy = [fill for fill in self.fills if fill.key is None]
        # Uses outside any lazy load's fill.
        self.loose = {p for p, uses in self._uses.items() if not all(map(self._in_a_load, uses))}
        self.loosely_assigned = {
            place
            for place in self.assigned
            if not all(self._in_a_load(use) for use in self._uses[place] if stored(use))
        }
        for inner in self.nested.values():
            self._merge(inner)
        lazy_places = (place for fill in self.lazy for place in (fill.place, *fill.sets))
        self.candidates = frozenset(
            place
            for place in (*self.tallied, *self.memos, *lazy_places)
            if place.where != "local" or place.name in parameters(code)
        )

    @property
    def code(self) -> CodeType:
        code = self._code()
        assert code
        return code

    def with_nested(self) -> Iterator[Shapes]:
        yield self
        for inner in self.nested.values():
            yield from inner.with_nested()

    def all_operations(self) -> Iterator[tuple[Shapes, Operation]]:
        for operation in self.program.operations:
            yield self, operation
            if operation in self.nested:
                yield from self.nested[operation].all_operations()

    def reads(self, place: Place) -> list[Read]:
        if place not in self._reads:
            loads = [use for use in self._uses.get(place, ()) if loaded(use)]
            found = [
                self._read(use, _needs_value(use)) for use in loads if not self._in_a_load(use)
            ]
            for made, inner in self.nested.items():
                if not self._in_a_load(made):
                    around = self._read(made, False)
                    found += (
                        read._replace(
                            tested=read.tested | around.tested, called=read.called | around.called
                        )
                        for read in inner.reads(place)
                    )
            self._reads[place] = found
        return self._reads[place]

    def _read(self, load: Operation, needs_value: bool) -> Read:
        calls = (op for op in self.program.operations if op.at < load.at and callee_name(op))
        return Read(
            frozenset(f.place for f in self.fills if self._always_before(f.at, load.at)),
            frozenset(str(callee_name(op)) for op in calls if self._always_before(op.at, load.at)),
            needs_value and load.at not in self.program.handlers,
        )

    def _always_before(self, first: int, second: int) -> bool:
        return second not in reachable_without(self.program, 0, first)

    def _in_a_load(self, use: Operation) -> bool:
        return any(f.key is None and (use in f.own or use.at in f.body) for f in self.fills)

    def _tallies_of(self, place: Place) -> set[Tally]:
        uses = self._uses[place]
        fits = all(use in self._tallies for use in uses)
        return {self._tallies[use] for use in uses} if fits else set()

    def _memo_fills(self, place: Place) -> list[Fill]:
        fills = [fill for fill in self.fills if fill.place == place and fill.key is not None]

        def fits(use: Operation, fill: Fill) -> bool:
            if use in fill.own:
                return True
            keys = [
                spelling(user.inputs[-1]) if user.name == "item" else None for user in use.users
            ]
            return keys == [fill.key] and self._always_before(fill.at, use.at)

        fitting = all(any(fits(use, fill) for fill in fills) for use in self._uses[place])
        return fills if fitting else []

    def _merge(self, inner: Shapes) -> None:
        """Count the uses in nested code as this function's."""
        for theirs in inner.touched:
            if theirs.where != "local":
                self._merge_place(inner, theirs)
        assigned = (place for place in inner.loosely_assigned if place.where != "local")
        self.loosely_assigned.update(map(self._as_ours, assigned))
        for fill in inner.lazy:
            if self._stands_alone(fill):
                self.lazy.append(fill)
            else:
                self.loosely_assigned |= {fill.place, *fill.sets}

    def _merge_place(self, inner: Shapes, theirs: Place) -> None:
        """A shape holds if it does in the nested code, and in all other uses of the place."""
        place = self._as_ours(theirs)
        is_new = place not in self.touched
        self.touched.add(place)
        if theirs in inner.tallied and (is_new or place in self.tallied):
            self.tallied[place] = self.tallied.get(place, set()) | inner.tallied[theirs]
        else:
            self.tallied.pop(place, None)
        fills = inner.memos.get(theirs)
        if fills and all(map(self._stands_alone, fills)) and (is_new or place in self.memos):
            self.memos[place] = self.memos.get(place, []) + fills
        else:
            self.memos.pop(place, None)
        if theirs not in inner.looked_at:
            self.looked_at.discard(place)
        elif is_new:
            self.looked_at.add(place)
        if theirs in inner.assigned:
            self.assigned.add(place)
        if theirs in inner.loose:
            self.loose.add(place)

    def _as_ours(self, place: Place) -> Place:
        """What nested code captures may be a local of this function."""
        is_local = place.where == "free" and place.name not in self.program.free
        return Place("local", place.name) if is_local else place

    def _stands_alone(self, fill: Fill) -> bool:
        """A value from this function's locals may come from its arguments."""
        return all(self._as_ours(place) == place for place in fill.reads)


_known: ById[Shapes] = ById()


def shapes_of(code: CodeType) -> Shapes:
    return _known.get(code) or _known.set(code, Shapes(code))


_storing: ById[bool] = ById()


def stores_anything(code: CodeType) -> bool:
    """A quick look. Without this, code neither assigns a variable nor fits any shape."""
    found = _storing.get(code)
    if found is None:
        opcodes = set(code.co_code[::2])
        found = bool(opcodes & (_STORES | _DELETES)) or not _FILLING.isdisjoint(code.co_names)
        found = found or any(stores_anything(c) for c in code.co_consts if type(c) is CodeType)
        _storing.set(code, found)
    return found


def _outermost(fills: list[Fill]) -> list[Fill]:
    """A second test inside a fill, as under a lock, is part of that fill."""
    kept = []
    for fill in fills:
        around = [f for f in fills if fill.at in f.body and f.place == fill.place]
        if not around:
            within = [f for f in fills if f.at in fill.body and f.place == fill.place]
            tests_again = fill.key and within and all(f.key == fill.key for f in within)
            reads = fill.reads - {fill.place} if tests_again else fill.reads
            kept.append(fill._replace(own=fill.own.union(*(f.own for f in within)), reads=reads))
    return kept


def _sets_up_self(operation: Operation, code: CodeType) -> bool:
    """A constructor gives attributes to a new object, which is in no key."""
    if code.co_name not in CONSTRUCTORS or operation.name != "set attr":
        return False
    owner = operation.inputs[-1]
    return owner.name == "local" and owner.arg in code.co_varnames[:1]


def _is_container_of(user: Operation, load: Operation) -> bool:
    if user.name == "iterate":
        return True
    container = user.inputs[1] if user.name == "in" else user.inputs[0]
    return container is load


def _needs_value(load: Operation) -> bool:
    needing = ("attr", "call", "item", "slice", "in", "iterate")
    return load.name != "call" and all(
        user.name in needing and _is_container_of(user, load) for user in load.users
    )


def _only_looks(use: Operation) -> bool:
    """Whether a use cannot change the container that it loads."""

    def looks(user: Operation) -> bool:
        if user.name == "attr":
            return user.arg in _LOOKING and all(map(method_call, user.users))
        if user.name in ("item", "slice", "in", "iterate"):
            return _is_container_of(user, use)
        return user.name == "branch" or callee_name(user) == "len"

    return not stored(use) and all(map(looks, use.users))
