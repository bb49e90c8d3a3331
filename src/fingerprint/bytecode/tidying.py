"""Drops the instructions that only say where code stands, or how it is annotated."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from .instructions import Op
from .operations import Program

# A class body records where it stands.
_POSITION = frozenset({"__module__", "__qualname__", "__firstlineno__", "__doc__"})
READS_ANNOTATIONS = frozenset(
    "__annotations__ signature get_annotations get_type_hints getfullargspec validate_call "
    "singledispatch singledispatchmethod register".split()
)
_ANNOTATIONS, _CLOSURE, _ANNOTATE = 4, 8, 16


def tidy(ops: list[Op], code: CodeType) -> None:
    """`ops` are as `decode` returns them."""
    for op in ops:  # the cells that are made on entry come in the order of their names
        if op.source.opname == "RESUME":
            break
        if op.name == "MAKE_CELL":
            op.drop()
    written = [op for op in ops if op.name != "NOP"]
    targets = {op.target for op in ops}
    if not code.co_flags & inspect.CO_NEWLOCALS:  # a class body or a module
        _drop_position(written, targets)
    if READS_ANNOTATIONS.isdisjoint(code.co_names) and (annotated := list(_annotated(written))):
        program = Program(code)
        for definition in annotated:
            _drop_annotations(definition, ops, program, targets)


def _drop_position(written: list[Op], targets: set[Op | None]) -> None:
    unset = set(_POSITION)  # a second assignment is the user's own
    for loaded, op in itertools.pairwise(written):
        if op.name == "STORE_NAME" and op.arg in unset and op not in targets:
            unset.remove(op.arg)
            if (loaded.name, loaded.arg) == ("LOAD_NAME", "__name__") or loaded.kind == "const":
                op.drop()
                loaded.drop()


class _Definition(NamedTuple):
    """A nested function. On the stack, from the top: its code, its closure, its annotations."""

    code: Op
    makers: list[Op]  # the arguments of these are flags for what they take off the stack

    def has(self, flags: int) -> bool:
        return any((op.arg or 0) & flags for op in self.makers)


def _annotated(written: list[Op]) -> Iterator[_Definition]:
    """The nested functions with annotations that no decorator can read."""
    for n, op in enumerate(written):
        if op.name == "MAKE_FUNCTION":
            after = n + 1
            while written[after].name == "SET_FUNCTION_ATTRIBUTE":
                after += 1
            found = _Definition(written[n - 1], written[n:after])
            if found.has(_ANNOTATIONS | _ANNOTATE) and written[after].name.startswith("STORE_"):
                yield found


def _drop_annotations(
    definition: _Definition, ops: list[Op], program: Program, targets: set[Op | None]
) -> None:
    end = definition.code.at
    if definition.has(_CLOSURE):
        end = program.start_of_value(end)
    start = program.start_of_value(end)
    if any(op.target or op in targets for op in ops if start < op.at <= end):
        return
    for op in ops:
        if start <= op.at < end:
            op.drop()
    make, *setters = definition.makers
    if make.arg:
        make.arg &= ~_ANNOTATIONS
    for setter in setters:
        if setter.arg in (_ANNOTATIONS, _ANNOTATE):
            setter.drop()
