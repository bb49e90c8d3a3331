"""Code beside a key that counts on a variable, so that a hit must not skip what is done to it.

Code that only reports a count, such as a test or a `summary()` method, does not count on it.
"""

from __future__ import annotations

from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from ..bytecode.shapes import Shapes, shapes_of
from ..rules.code.attributes import is_our_wrapper, project_function
from .survey import Survey
from .variables import Variable


def own_functions(holder: Any) -> Iterator[tuple[FunctionType, bool]]:
    """The functions of a module's globals or an object's methods, and whether each is cached."""
    members: list[Any]
    if type(holder) is FunctionType:
        members = [holder]
    elif type(holder) is dict:
        members = list(holder.values())
    else:
        members = [member for base in type(holder).__mro__[:-1] for member in vars(base).values()]
    for member in members:
        if type(member) is property:
            member = member.fget
        if issubclass(type(member), (FunctionType, staticmethod)):
            if function := project_function(member):
                yield function, is_our_wrapper(member)


def count_on(variable: Variable, fills: set[Any], survey: Survey) -> bool:
    """`fills` are the texts of the fills that the key has for it, if any."""
    if variable.where not in ("global", "attr"):
        return False
    for function, is_cached in own_functions(variable.holder):
        if function in survey.functions or not _names(function.__code__, variable.name):
            continue
        if variable.where == "global" and function.__globals__ is not variable.holder:
            continue
        shapes = shapes_of(function.__code__)
        computes = is_cached or (variable.where == "attr" and function.__code__.co_argcount > 1)
        if computes and _uses_otherwise(shapes, variable, fills):
            return True
        if fills and _needs_it_loaded(shapes, variable, survey):
            return True
    return False


def _names(code: CodeType, name: str) -> bool:
    nested = (constant for constant in code.co_consts if type(constant) is CodeType)
    return name in code.co_names or any(_names(inner, name) for inner in nested)


def _uses_otherwise(shapes: Shapes, variable: Variable, fills: set[Any]) -> bool:
    place = variable.place
    if not fills:
        return place not in shapes.tallied and bool(shapes.reads(place))
    if place in shapes.memos:
        keyed = (fill for fill in shapes.memos[place] if not fill.fixed_key)
        return any(fill.text not in fills for fill in keyed)
    theirs = [fill for fill in shapes.lazy if place in fill.sets]
    if theirs:
        return any(fill.text not in fills for fill in theirs)
    return any(not read.tested and not read.called for read in shapes.reads(place))


def _needs_it_loaded(shapes: Shapes, variable: Variable, survey: Survey) -> bool:
    place = variable.place
    reads = shapes.reads(place)
    if not reads or place in shapes.assigned or type(variable.get()) is dict:
        return False
    called = {name for read in reads for name in read.called}
    loads = any(function.__name__ in called for function, s in survey.shapes.items() if s.lazy)
    return not loads and all(read.needs_value and not read.tested for read in reads)
