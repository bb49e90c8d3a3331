"""Code beside a key that counts on a variable, so that a hit must not skip what is done to it.

Code that only reports a count, such as a test or a `summary()` method, does not count on it.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from ..bytecode.operations import Operation
from ..bytecode.places import callee_name, loaded, only_user
from ..bytecode.shapes import Shapes, shapes_of
from ..rules.code.attributes import is_our_wrapper, project_function
from .survey import Survey
from .variables import Variable

_SHOWING = frozenset({"print", "debug", "info", "warning"})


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


def read_memo(variable: Variable, survey: Survey) -> bool:
    """Whether any function, cached or not, takes what it finds in a memo."""
    if variable.where not in ("global", "attr"):
        return False
    return any(_reads_table(code, variable) for code in _code_beside(variable, survey))


def _code_beside(variable: Variable, survey: Survey) -> Iterator[CodeType]:
    """What is not in the key and names the variable, with the lambdas of a running script."""
    is_global = variable.where == "global"
    found = [
        function.__code__
        for function, _ in own_functions(variable.holder)
        if not is_global or function.__globals__ is variable.holder
    ]
    frame = sys._current_frames().get(threading.main_thread().ident or 0) if is_global else None
    while frame:
        if frame.f_globals is variable.holder and frame.f_code.co_name == "<module>":
            constants = frame.f_code.co_consts
            found += (c for c in constants if type(c) is CodeType and c.co_name == "<lambda>")
        frame = frame.f_back
    in_the_key = {id(function.__code__) for function in survey.functions}
    return (code for code in found if id(code) not in in_the_key and _names(code, variable.name))


def _reads_table(code: CodeType, variable: Variable) -> bool:
    """Whether code needs a memo filled: it neither fills it too, nor only reports on it."""
    for shapes in shapes_of(code).with_nested():
        if variable.place in shapes.memos:
            continue
        takes_data = shapes.code.co_argcount > (variable.where == "attr")
        for load in shapes.program.operations:
            if loaded(load) == variable.place:
                if not all(_is_harmless(use, takes_data) for use in load.users):
                    return True
    return False


def _is_harmless(use: Operation, takes_data: bool) -> bool:
    if (use.name, use.arg) == ("attr", "clear") or _is_only_shown(use):
        return True
    return callee_name(use) == "len" and not takes_data  # as in `summary()`, or in a test


def _is_only_shown(use: Operation) -> bool:
    """Whether all that comes of an operation is printed or logged."""
    if callee_name(use) in _SHOWING and only_user(use, "drop"):
        return True
    is_passed_on = use.name in ("binary", "other", "tuple") or callee_name(use) in ("len", "format")
    return is_passed_on and bool(use.users) and all(map(_is_only_shown, use.users))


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
