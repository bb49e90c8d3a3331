"""The variables and attributes that operations load and store."""

from __future__ import annotations

from typing import Any, NamedTuple

from .operations import Operation

_PLACES = ("global", "free", "local", "attr")


class Place(NamedTuple):
    """An attribute goes by its name alone: it stands for that attribute of any object."""

    where: str  # one of _PLACES
    name: str


def loaded(operation: Operation) -> Place | None:
    if operation.name in _PLACES:
        return Place(operation.name, operation.arg)
    if callee_name(operation) in ("getattr", "hasattr") and len(operation.inputs) > 2:
        name = operation.inputs[2]
        if name.name == "const" and type(name.arg) is str:
            return Place("attr", name.arg)
    return None


def stored(operation: Operation) -> Place | None:
    where = operation.name.removeprefix("set ")
    return Place(where, operation.arg) if where in _PLACES and where != operation.name else None


def callee_name(operation: Operation) -> str | None:
    """The name under which a call finds its function or method."""
    if operation.name == "call" and operation.inputs and operation.inputs[0].name in _PLACES:
        return str(operation.inputs[0].arg)
    return None


def method_call(operation: Operation) -> tuple[Operation, str] | None:
    """The receiver and the name, if the operation calls a method."""
    if callee_name(operation) and operation.inputs[0].name == "attr" and operation.inputs[0].inputs:
        return operation.inputs[0].inputs[0], operation.inputs[0].arg
    return None


def spelling(operation: Operation) -> Any:
    """Equal for two expressions that are written alike."""
    return operation.name, repr(operation.arg), *map(spelling, operation.inputs)


def below(operation: Operation) -> list[Operation]:
    return [operation, *(part for operand in operation.inputs for part in below(operand))]


def only_user(operation: Operation, name: str) -> Operation | None:
    users = operation.users
    return users[0] if len(users) == 1 and users[0].name == name else None
