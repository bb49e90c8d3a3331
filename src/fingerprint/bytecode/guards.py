"""The pieces of `if it is empty: fill it`, however it is written and compiled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .operations import Operation, Program
from .places import Place, loaded, spelling, stored


def emptiness(branch: Operation) -> tuple[Operation, bool]:
    """What a branch tests, and whether it jumps when that is None, false or absent."""
    test, jumps_if_empty = branch.inputs[0], branch.arg in ("NONE", "FALSE")
    while test.name == "not":
        test, jumps_if_empty = test.inputs[0], not jumps_if_empty
    if test.name == "is" and (test.inputs[-1].name, test.inputs[-1].arg) == ("const", None):
        test, jumps_if_empty = test.inputs[0], jumps_if_empty == bool(test.arg)
    return test, jumps_if_empty


def stores_to(
    steps: Sequence[Operation], place: Place, key: Operation | None
) -> Iterator[Operation]:
    """The stores to a variable, or the loads of a memo that take a value under the key."""
    for operation in steps:
        if key is None and stored(operation) == place and operation.inputs:
            yield operation
        elif key and operation.name == "set item" and len(operation.inputs) == 3:
            _, memo, written_key = operation.inputs
            if loaded(memo) == place and spelling(written_key) == spelling(key):
                if len(memo.users) == 1:
                    yield memo


def refills(program: Program, place: Place, body: frozenset[int]) -> Iterator[Operation]:
    """The store of `v = v or load()`, which runs either way."""
    for operation in program.operations:
        if stored(operation) == place and operation.inputs:
            choices = alternatives(operation.inputs[0])
            outside = [choice for choice in choices if choice.at not in body]
            if len(choices) > 1 and len(outside) == 1 and loaded(outside[0]) == place:
                yield operation


def alternatives(value: Operation) -> list[Operation]:
    if value.name != "either":
        return [value]
    return [choice for operand in value.inputs for choice in alternatives(operand)]


def return_alike(
    first: Operation,
    second: Operation,
    place: Place,
    key: Operation | None,
    values: list[Operation],
) -> bool:
    """Whether the return after a fill gives what the return without one gives."""
    if first.name != "return" or not first.inputs or not second.inputs:
        return False
    one, other = first.inputs[0], second.inputs[0]
    if spelling(one) == spelling(other):
        return True
    holds_it = loaded(other.inputs[0] if key and other.name == "item" else other) == place
    return holds_it and any(
        one is value or (one.name == "local" and spelling(one) == spelling(value))
        for value in values
    )
