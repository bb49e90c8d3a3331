"""The code that makes the values of a key's memos, lazy loads and `lru_cache`s."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Iterator
from types import CodeType, FunctionType
from typing import Any

from ..bytecode.fills import Fill
from ..hashing import kinds
from ..hashing.node import Node
from ..rules.code.attributes import LRU
from ..rules.reading import ABSENT, class_attribute
from ..tables import ById
from .kept import Kept
from .survey import Survey, nodes_below
from .variables import variables

_KEEP_NOTHING = (FunctionType, property, staticmethod, classmethod, LRU)


# Descriptors such as `cached_property`, which keep what they read in an object. If that object is
# itself kept, the reading is an input of later calls.
_getters: ById[Kept] = ById()


def fills_in(survey: Survey, code: Container[CodeType]) -> Iterator[tuple[FunctionType, Fill]]:
    for function, shapes in survey.shapes.items():
        for fill in itertools.chain(shapes.lazy, *shapes.memos.values()):
            if fill.code in code:
                yield function, fill


def used_by(function: FunctionType, fill: Fill, survey: Survey) -> list[Any]:
    """The parts of the graph that a fill uses, and not the rest of its function."""
    node = survey.functions[function]
    held = variables(node, survey.subjects[node])
    reached = [node.values[position] for position, found in held if found.place in fill.reads]
    attributes = {place.name for place in fill.reads if place.where == "attr"}
    return reached + [found for f, found in survey.functions.items() if f.__name__ in attributes]


def getters_below(roots: Iterable[Any], survey: Survey) -> Iterator[Kept]:
    for node in nodes_below(roots):
        subject = survey.subjects.get(node)
        cls = type(subject)
        if cls not in _KEEP_NOTHING and class_attribute(cls, "__get__") is not ABSENT:
            if code := _code_in(node, survey):
                yield _getters.get(subject) or _getters.set(subject, Kept(code))


def _code_in(node: Node, survey: Survey) -> frozenset[CodeType]:
    parts = (node.values[position] for position in node.children)
    return frozenset(survey.subjects[p].__code__ for p in parts if p.kind == kinds.FUNCTION)
