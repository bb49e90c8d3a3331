"""Finds the memos and `lru_cache`s whose fills add to a count or a list.

A hit repeats the addition and not the fill, so the next use of that key would add again.
"""

from __future__ import annotations

from collections.abc import Iterable
from types import FunctionType
from typing import Any

from ..bytecode.summary import summarise
from ..hashing import kinds
from ..hashing.node import Node
from . import filling
from .survey import Survey, nodes_below
from .ticks import Adder
from .variables import Variable


def added_by_memo(memo: Variable, adders: list[Adder], survey: Survey) -> bool:
    for function, shapes, place in survey.uses(memo, exactly=False) or ():
        for fill in shapes.memos.get(place, ()):
            own = (adder.statement for adder in adders if adder.shapes.code is fill.code)
            if any(statement.steps[-1] in fill.steps for statement in own):
                return True
            if added_below(filling.used_by(function, fill, survey), adders, survey):
                return True
    return False


def added_below(roots: Iterable[Any], adders: list[Adder], survey: Survey) -> list[Variable]:
    """The variables that are added to when these parts of the graph run."""
    running = _running(list(roots), survey) if adders else set()
    return [adder.variable for adder in adders if adder.function in running]


def _running(roots: list[Any], survey: Survey) -> set[FunctionType]:
    """To make an object is not to call its methods, so one counts only where code names it."""
    classes = [node for node in survey.subjects if node.kind == kinds.CLASS]
    below = set(nodes_below(roots))
    methods = {f: node for f, node in survey.functions.items() if node in below}
    found: set[FunctionType] = set()
    while roots:
        near: set[Node] = set(nodes_below(roots, without=classes))
        found |= {function for function, node in methods.items() if node in near}
        names = {"__init__"}.union(*(summarise(function.__code__).names for function in found))
        roots = [node for f, node in methods.items() if f not in found and f.__name__ in names]
    return found
