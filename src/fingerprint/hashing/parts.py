"""A finished part of a graph, which later walks take over while nothing in it has moved.

A part follows from what the rules said about each of its objects. So the check asks the same rules
again, and compares their answers by identity, except where a `Witness` vouches for the answer.
"""

from __future__ import annotations

import types
from collections.abc import Mapping
from operator import is_
from typing import Any, NamedTuple, Protocol

from . import kinds, pins
from .errors import UnhashableError
from .node import Deferred, IfReadable, Ignoring, Node
from .pickler import KeyPickler
from .registry import any_users_rule
from .walk import Scope, Walk

# Their rules are quick, and run none of the program's code.
_KINDS = frozenset(
    {
        kinds.FUNCTION,
        kinds.CODE,
        kinds.ABSENT,
        kinds.IGNORED,
        kinds.COMPILED,
        kinds.LIBRARY,
        kinds.LIBRARY_CLASS,
        kinds.LIBRARY_FUNCTION,
        kinds.LIBRARY_MODULE,
        kinds.PATTERN,
        kinds.LIST,
        kinds.TUPLE,
        kinds.SET,
        kinds.FROZENSET,
        kinds.DICT,
        kinds.ENTRY,
    }
)
# A part keeps what it holds alive until the next call, so it must be small.
_MOST_VALUES = 2000


class _Unvisited(NamedTuple):
    """A node as its rule gave it, before the walk filled it in."""

    fields: dict[str, Any]
    values: list[Any]


class _Answer(NamedTuple):
    subject: Any
    scope: Scope
    description: Any


class Witness(Protocol):
    """Spares some objects the question to their built-in rule."""

    def vouches_for(self, obj: Any) -> bool: ...

    def holds(self) -> bool: ...


class _NotingPickler(KeyPickler):
    def __init__(self, witness: Witness) -> None:
        super().__init__()
        self.witness = witness
        self.answers: list[_Answer] = []
        self.vouched: set[type] = set()

    def describe(self, obj: Any, scope: Scope) -> Any:
        if self.witness.vouches_for(obj):
            self.vouched.add(type(obj))
            return super().describe(obj, scope)
        description = super().describe(obj, scope)
        self.answers.append(_Answer(obj, scope, _preserved(description)))
        return description


class Part:
    """What an object gives in a walk where order counts, and which no editor changes."""

    def __init__(self, revealed: frozenset[str], witness: Witness) -> None:
        self._pins, self._noted = pins.generation, _NotingPickler(witness)
        self.walk = Walk("", revealed, editor=lambda node, subject: None, pickler=self._noted)

    def holds(self) -> bool:
        """Whether a walk would make the same nodes now."""
        noted = self._noted
        if pins.generation is not self._pins:
            return False
        try:
            if any_users_rule(noted.vouched) or not noted.witness.holds():
                return False
            describe = KeyPickler().describe  # a new one, which chooses each rule anew
            # In the order of the walk, so no rule sees an object that is out of reach by now.
            for subject, scope, before in noted.answers:
                if not _same(describe(subject, scope), before):
                    return False
        except Exception:  # the walk will meet it too, and knows whom to blame
            return False
        return not self.walk.notes and not self.walk.upsets


def part_for(obj: Any, revealed: frozenset[str], witness: Witness) -> Part | None:
    """None if the check could miss a change to it."""
    part = Part(revealed, witness)
    try:
        root = part.walk.run(obj, ordered=True)
    except UnhashableError:
        return None
    is_sound = part.walk.is_only_rules() and is_worth_keeping(root, part.walk.subjects)
    return part if is_sound else None


def is_worth_keeping(root: Node, subjects: Mapping[Node, Any]) -> bool:
    """Whether all below a node is code, names from libraries, and a little plain data."""
    nodes, seen, values = [root], {root}, 0
    for node in nodes:
        is_module = node.kind == kinds.VIEW and type(subjects.get(node)) is types.ModuleType
        values += len(node.values)
        if not (node.kind in _KINDS or is_module) or node.bulk is not None or values > _MOST_VALUES:
            return False
        children = {node.values[position] for position in node.children} - seen
        seen |= children
        nodes += children
    return True


def _preserved(description: Any) -> Any:
    if type(description) is not Node or description.digest:
        return description
    fields = vars(description) | {"values": None}
    return _Unvisited(fields, list(map(_preserved, description.values)))


def _same(now: Any, before: Any) -> bool:
    """Never by the `==` of a program's values, to which 1, 1.0 and True are one."""
    if now is before:
        return True
    cls = type(now)
    if cls is Node and type(before) is _Unvisited:
        fields, values = before
        if vars(now) | {"values": None} != fields or len(now.values) != len(values):
            return False
        if now.keyed and not all(map(is_, now.labels, fields["labels"])):
            return False
        return all(map(is_, now.values, values)) or all(map(_same, now.values, values))
    if cls is not type(before):
        return False
    if cls is Node:
        return bool(now.kind == kinds.CODE and vars(now) == vars(before))
    if cls is Deferred:
        is_same_rule = now.rule is before.rule and bool(now.detail == before.detail)
        return is_same_rule and now.target is before.target
    if cls is IfReadable:
        return _same(now.value, before.value)
    if cls is Ignoring:
        return now.variables == before.variables and _same(now.value, before.value)
    return False
