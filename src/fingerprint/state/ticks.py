"""Tells a call log, such as `calls += 1`, from additions that a hit must make again.

A log shows how often a function really ran. Its statements are ticks: each runs once on every
path, and adds 1, a constant, or an argument of the cached function or an item of one.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from types import FunctionType
from typing import Any, NamedTuple

from ..bytecode.operations import Operation, Program
from ..bytecode.places import loaded
from ..bytecode.shapes import Shapes
from ..bytecode.summary import parameters
from ..bytecode.tallies import Statement, Tally, is_one, runs_once
from ..hashing import kinds
from ..rules.code.attributes import is_our_wrapper
from ..tables import once
from .assigning import Assigning
from .referents import INSIDE, Referents
from .survey import Ident, Survey, functions_behind, nodes_below
from .variables import Variable


class Adder(NamedTuple):
    """A statement that adds to a variable."""

    variable: Variable
    function: Any  # mypy would take a function in a class for a method
    shapes: Shapes  # the function's own, or those of something nested in it
    statement: Statement


def adders_of(variable: Variable, survey: Survey) -> Iterator[Adder]:
    for function, shapes, place in survey.uses(variable, exactly=True) or ():
        for inner in shapes.with_nested():
            for statement in inner.statements:
                added_to = loaded(statement.uses[0])
                if added_to and added_to.name == place.name:
                    if (added_to.where == "attr") == (place.where == "attr"):
                        yield Adder(variable, function, inner, statement)


class _Mention(NamedTuple):
    function: FunctionType
    program: Program
    load: Operation
    is_cached: bool


class Ticks:
    def __init__(self, survey: Survey, assigning: Assigning) -> None:
        self._survey, self._assigning = survey, assigning

    def repeated(self, adders: list[Adder]) -> set[Ident]:
        """The variables to which a hit adds: none of a log's, and else all."""
        roots = [(adder, self._root_of(adder)) for adder in adders]
        others = {adder.function for adder, root in roots if root is None}
        if not others:
            return set()
        # A cached function that this one calls keeps its own log.
        logs = {root for _, root in roots if root and root not in self._survey.entries}
        logs = {root for root in logs if others.isdisjoint(self._reached_by(root))}
        return {adder.variable.ident for adder, root in roots if root not in logs}

    def is_tick(self, adder: Adder) -> bool:
        return self._root_of(adder) is not None

    def _root_of(self, adder: Adder) -> FunctionType | None:
        """The cached function whose calls a statement counts, or None if it is no tick."""
        variable, statement = adder.variable, adder.statement
        if not self._is_once(adder.function, adder.shapes.program, statement.uses[0]):
            return None
        root = self._called_once_by(adder.function, set())
        if type(variable.seen()) is list:
            names = parameters(root.__code__) if root and adder.function is root else ()
            fits = _is_as_given(statement.amount, adder.shapes.program, names)
            fits = fits and not (
                variable.where == "attr" and id(variable.holder) in self._arguments
            )
        else:
            fits = is_one(statement.amount) and statement.tally is not Tally.ITEM
        if fits and variable.where == "attr":
            fits = not any(other.holder is variable.holder for other in self._assigning.variables)
        return root if fits else None

    def _is_once(self, function: FunctionType, program: Program, operation: Operation) -> bool:
        return program is self._survey.shapes[function].program and runs_once(program, operation)

    def _called_once_by(
        self, function: FunctionType, passed: set[FunctionType]
    ) -> FunctionType | None:
        if function in self._survey.entries:
            return function
        mentions = self._mentions.get(function, [])
        if mentions and all(mention.is_cached for mention in mentions):
            return function
        if len(mentions) != 1 or function in passed:
            return None
        caller, program, load, _ = mentions[0]
        is_called = [user.name == "call" and user.inputs[0] is load for user in load.users]
        if is_called != [True] or not self._is_once(caller, program, load):
            return None
        return self._called_once_by(caller, passed | {function})

    @once
    def _mentions(self) -> dict[FunctionType, list[_Mention]]:
        """Where the code names each function, other than to get at an attribute of it."""
        survey, referents = self._survey, Referents(self._survey)
        found: dict[FunctionType, list[_Mention]] = {}
        for function, shapes in survey.shapes.items():
            for inner, load in shapes.all_operations():
                if not loaded(load) or all(u.name in ("attr", "set attr") for u in load.users):
                    continue
                values = [r.value for r in referents.of(function, load) if r.value is not INSIDE]
                if not values and load.name == "attr":
                    values = [f for f in survey.functions if f.__name__ == load.arg]
                named = {f: is_our_wrapper(v) for v in values for f in functions_behind(v)[:1]}
                for other, is_cached in named.items():
                    mention = _Mention(function, inner.program, load, is_cached)
                    found.setdefault(other, []).append(mention)
        return found

    @once
    def _arguments(self) -> set[int]:
        """The ids of the arguments, and of the objects in them."""
        survey = self._survey
        code = [node for node in survey.subjects if node.kind in (kinds.FUNCTION, kinds.CLASS)]
        below = nodes_below(survey.graph.root.values[1:], without=code)
        return {id(survey.subjects[node]) for node in below if node in survey.subjects}

    def _reached_by(self, root: FunctionType) -> set[FunctionType]:
        functions = self._survey.functions
        below = set(nodes_below([functions[root]]))
        return {function for function, node in functions.items() if node in below}


def _is_as_given(value: Operation, program: Program, names: Collection[str]) -> bool:
    """Whether it is a constant, or one of these parameters or an item of one."""
    if value.name == "container" and len(value.inputs) == 1:  # `asked += [text]`
        value = value.inputs[0]
    if value.name == "local" and value.arg not in names:  # `text = row["text"]`
        stores = _stores(program, value.arg)
        value = stores[0].inputs[0] if len(stores) == 1 and stores[0].inputs else value
    if value.name == "const":
        return True
    if value.name == "item":
        value = value.inputs[0]
    elif _is_edited_before(value, program):
        return False
    return value.name == "local" and value.arg in names and not _stores(program, value.arg)


def _is_edited_before(load: Operation, program: Program) -> bool:
    edits = (op for op in program.operations if op.name in ("set item", "set attr"))
    targets = (edit.inputs[1] for edit in edits if edit.at < load.at and len(edit.inputs) > 1)
    return any((target.name, target.arg) == (load.name, load.arg) for target in targets)


def _stores(program: Program, name: str) -> list[Operation]:
    return [op for op in program.operations if (op.name, op.arg) == ("set local", name)]
