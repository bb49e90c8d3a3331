"""The stretches of code that fill a memo or load something on first use.

A fill must make the same value whoever triggers it, and leave no other trace of having run: then
a result cannot depend on whether it ran in this call or an earlier one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

from .guards import alternatives, emptiness, refills, return_alike, stores_to
from .locks import leaves_a_block, reachable_as_usual, reachable_without
from .operations import Operation, Program
from .places import Place, below, callee_name, loaded, method_call, only_user, spelling, stored
from .summary import parameters, summarise

_NEAR = 16  # instructions


class Fill(NamedTuple):
    place: Place  # the memo, or the variable whose emptiness is tested
    key: Any  # a memo's key as it is written; None for a lazy load
    fixed_key: bool  # the key is a constant
    at: int  # the test
    own: frozenset[Operation]  # the loads and stores of `place` that the shape accounts for
    body: frozenset[int]  # the instructions that run only to fill
    steps: frozenset[int]  # those, and the one that stores the value
    sets: frozenset[Place]
    reads: frozenset[Place]
    uses_owner: bool  # the value comes from the object whose attribute is filled
    returns: bool  # the fill ends by returning the value
    text: tuple[Any, ...]  # equal for fills that are written alike
    code: CodeType


class Fills:
    def __init__(self, code: CodeType, program: Program) -> None:
        self._code, self._program = code, program
        self._parameters = frozenset(parameters(code))

    def __iter__(self) -> Iterator[Fill]:
        for operation in self._program.operations:
            call = method_call(operation)
            if operation.name == "branch" and operation.inputs:
                found = self._guarded(operation)
            elif call and call[1] == "setdefault" and len(operation.inputs) == 3:
                found = self._default(operation, call[0])
            else:
                continue
            if found:
                yield found

    def needs_no_argument(self) -> bool:
        """Whether the whole function could be the body of a fill, given only its `self`."""
        others = self._parameters - {"self", "cls"}
        return not any(op.name == "local" and op.arg in others for op in self._program.operations)

    def _default(self, call: Operation, memo: Operation) -> Fill | None:
        _, key, _ = call.inputs
        body = frozenset(range(key.at + 1, call.at))
        value = below(call.inputs[2])  # its first load may share an instruction with the key's
        steps = [op for op in self._program.operations if op.at in body or op in value]
        return self._fill(memo, key, call, {memo}, body, steps)

    def _guarded(self, branch: Operation) -> Fill | None:
        test, jumps_if_empty = emptiness(branch)
        key = None
        if test.name == "in":
            jumps_if_empty ^= bool(test.arg)
            key, test = test.inputs
        place = loaded(test)
        if place is None or (place.where == "local" and key is None):
            return None
        empty, filled = branch.at + 1, branch.target
        if jumps_if_empty:
            empty, filled = filled, empty
        program = self._program
        if not (self._has_items_set(place) if key else self._may_set(place, empty)):
            return None
        if_empty = reachable_without(program, empty, branch.at)
        body = frozenset(if_empty - reachable_without(program, filled, branch.at))
        steps = [op for op in program.operations if op.at in body]
        own = {test, *stores_to(steps, place, key), *refills(program, place, body)}
        values = [
            user.inputs[0] for op in own for user in (op, *op.users) if user.name[:3] == "set"
        ]
        usual = reachable_as_usual(program, empty)
        returns = [op for op in steps if op.name in ("return", "yield") and op.at in usual]
        resumed = [op for op in program.operations if op.at >= program.landing(filled)]
        if program.landing(filled) in if_empty:
            resumed = []
        elif any(stored(op) and op.at not in body for op in own):
            resumed = []  # `v = load() if v is None else v`
            own |= {op for store in own if stored(store) for op in alternatives(store.inputs[0])}
        elif not returns:
            return None  # something runs only if it is filled
        if resumed or returns:
            returned = self._first_return(program.landing(filled))
            if not returned or not all(
                return_alike(op, returned, place, key, values) for op in returns
            ):
                return None
            own |= _loads_in(returned, place)
        if key and len(own) < 2:
            return None
        return self._fill(test, key, branch, own, body, steps)

    def _has_items_set(self, place: Place) -> bool:
        stores = (op for op in self._program.operations if op.name == "set item")
        return any(place in map(loaded, store.inputs) for store in stores)

    def _may_set(self, place: Place, at: int) -> bool:
        """Whether this code sets the place, or has a statement such as `load()` to do it."""
        operations = self._program.operations
        if place in map(stored, operations):
            return True
        calls = (op for op in operations if op.name == "call" and at <= op.at < at + _NEAR)
        return any(len(call.inputs) == 1 and only_user(call, "drop") for call in calls)

    def _first_return(self, at: int) -> Operation | None:
        """The return that follows, if only loads lead up to it."""
        for operation in self._program.operations:
            if operation.at >= at:
                if operation.name == "return":
                    return operation
                only_loads = operation.name in ("const", "item", "tuple") or loaded(operation)
                if not only_loads and not leaves_a_block(operation):
                    return None
        return None

    def _fill(
        self,
        test: Operation,
        key: Operation | None,
        start: Operation,
        own: set[Operation],
        body: frozenset[int],
        steps: Sequence[Operation],
    ) -> Fill | None:
        """`start` is the test, or the call of `setdefault`. None unless the steps make a fill."""
        place, owner = loaded(test), _owner(test)
        if place is None:
            return None
        key_parts = self._parts_of(key) if key else set()
        from_key = [op for op in steps if key_parts and spelling(op) in key_parts]
        other_locals = _locals_beyond(steps, own, from_key)
        if not all(name == owner or self._is_clean(name, body) for name in other_locals):
            return None
        if any(op.name == "set local" and not self._stays_in(op.arg, body) for op in steps):
            return None
        if key:
            own |= {op for op in steps if loaded(op) == place and _is_look_up(op, key)}
            # A value that the key does not decide, such as `[]` or a new id, is no memo's.
            if key_parts and all(_is_key_of(op, own) for op in from_key):
                return None
        storing = [start] if start.name == "call" else list(filter(stored, own))
        spelled_key = below(key) if key else []
        returns = (op for op in self._program.operations if op.name == "return")
        return Fill(
            place=place,
            key=key and spelling(key),
            fixed_key=key is not None and key.name == "const",
            at=start.at,
            own=frozenset(own),
            body=body,
            steps=body | {op.at for op in storing},
            sets=frozenset(p for op in [*steps, *own] if (p := stored(op)) and p.where != "local"),
            reads=self._reads([*(op for op in steps if op not in own), *spelled_key]),
            uses_owner=owner in other_locals,
            returns=any(place in map(loaded, below(op)) for op in returns),
            text=_text([*spelled_key, *steps]),
            code=self._code,
        )

    def _reads(self, steps: list[Operation]) -> frozenset[Place]:
        """What these steps take from outside the function, also in code that is nested in them."""
        reads = {found for op in steps if (found := loaded(op)) and found.where != "local"}
        for nested in (summarise(op.arg) for op in steps if type(op.arg) is CodeType):
            reads |= {Place("global", name) for name in nested.globals}
            reads |= {Place("free", name) for name in nested.free if name in self._program.free}
            reads |= {Place("attr", name) for name in nested.names}
        return frozenset(reads)

    def _parts_of(self, key: Operation) -> set[Any]:
        """The expressions on locals that a key holds whole. `text.lower()` does not hold `text`."""
        if key.name == "tuple":
            return {spelled for part in key.inputs for spelled in self._parts_of(part)}
        if not any(op.name == "local" for op in below(key)):
            return set()
        parts = {spelling(key)}
        if key.name == "local" and key.arg not in self._parameters:
            stores = self._stores(key.arg)
            if len(stores) == 1 and [value.name for value in stores[0].inputs] == ["tuple"]:
                parts |= set(map(spelling, stores[0].inputs[0].inputs))  # key = (a, b)
        return parts

    def _stores(self, name: str) -> list[Operation]:
        return [op for op in self._program.operations if (op.name, op.arg) == ("set local", name)]

    def _stays_in(self, name: str, body: frozenset[int]) -> bool:
        """Whether a local is set and read only by the fill."""
        uses = (op for op in self._program.operations if op.name in ("local", "set local"))
        inside = all(op.at in body for op in uses if op.arg == name)
        return inside and name not in self._parameters

    def _is_clean(self, name: str, body: frozenset[int]) -> bool:
        if self._stays_in(name, body):
            return True
        stores = self._stores(name)
        imported = len(stores) == 1 and [op.name for op in stores[0].inputs] == ["import"]
        return imported and name not in self._parameters


def _locals_beyond(
    steps: Sequence[Operation], own: set[Operation], from_key: list[Operation]
) -> set[str]:
    """The locals that a fill loads, other than to name its variable or as a part of its key."""
    parts = (part for op in own for part in below(op) if part.name != "either")
    accounted = {part for part in parts if _only_addresses(part, own)}
    accounted |= {part for op in from_key for part in below(op)}
    return {op.arg for op in steps if op.name == "local" and op not in accounted}


def _loads_in(operation: Operation, place: Place) -> set[Operation]:
    return {part for part in below(operation) if loaded(part) == place}


def _only_addresses(part: Operation, own: set[Operation]) -> bool:
    """Whether an operation only says whose attribute is meant, as `self` does in `self.model`."""
    return part in own or all(
        user.name in ("attr", "set attr") and user.inputs[-1] is part and _only_addresses(user, own)
        for user in part.users
    )


def _owner(test: Operation) -> str:
    """The local whose attribute is tested."""
    if callee_name(test):  # hasattr(self, "model")
        return str(test.inputs[1].arg) if test.inputs[1].name == "local" else ""
    direct = test.name == "attr" and test.inputs and test.inputs[0].name == "local"
    return str(test.inputs[0].arg) if direct else ""


def _is_look_up(load: Operation, key: Operation) -> bool:
    return all(
        user.name == "item" and spelling(user.inputs[1]) == spelling(key) for user in load.users
    )


def _is_key_of(load: Operation, own: set[Operation]) -> bool:
    """Whether a load only spells the key under which the memo is read or written."""
    user = load.users[0] if load.users else load
    if user.name == "tuple":
        return _is_key_of(user, own)
    subscript = user.name in ("item", "set item") and user.inputs[-1] is load
    return subscript and user.inputs[-2] in own


def _text(steps: Sequence[Operation]) -> tuple[Any, ...]:
    numbers: dict[str, int] = {}

    def argument(operation: Operation) -> Any:
        if operation.name in ("local", "set local"):
            return numbers.setdefault(operation.arg, len(numbers))
        if type(operation.arg) is CodeType:
            return summarise(operation.arg).digest
        return repr(operation.arg)

    return tuple((operation.name, argument(operation)) for operation in steps)
