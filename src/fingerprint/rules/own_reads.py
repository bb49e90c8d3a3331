"""Which attributes a class's own project code reads from `self`."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterator
from typing import Any

from ..bytecode.summary import Summary, summarise
from ..hashing.reflection import BY_NAME
from ..origins.libraries import library_of_class, library_of_namespace

# These build, save or show the object, and do not show that an attribute decides a result.
_LIFE_CYCLE = frozenset(
    "__init__ __post_init__ __getstate__ __setstate__ __reduce__ __reduce_ex__ __repr__ "
    "save_pretrained save_vocabulary can_save_slow_tokenizer".split()
)


def read_by_own_methods(cls: type) -> set[str]:
    """Also "vars" or "getattr", if a method that lets `self` go uses one of those.

    And BY_NAME, if one reads `self` by names that it computes.
    """
    if library_of_class(cls):
        return set()
    return {
        attribute
        for base in cls.__mro__[:-1]
        if library_of_class(base) is None
        for name, member in list(vars(base).items())
        if name not in _LIFE_CYCLE
        for function in functions_of(member)
        if library_of_namespace(function.__globals__) is None
        for attribute in _reads(summarise(function.__code__))
    }


def _reads(summary: Summary) -> set[str]:
    by_name = summary.names & {"vars", "getattr"} if () in summary.first else frozenset[str]()
    reads = {path[0] for path in summary.first if path} | by_name
    if any(opening.path == ("self",) for opening in summary.openings):
        reads.add(BY_NAME)
    return reads


def functions_of(member: Any) -> Iterator[types.FunctionType]:
    """A method or a property's getter, and what its decorators wrap."""
    if isinstance(member, property):
        member = member.fget
    elif isinstance(member, functools.cached_property):
        member = member.func
    for _ in range(16):
        if type(member) is types.FunctionType:
            yield member
            for cell in member.__closure__ or ():
                try:
                    if type(cell.cell_contents) is types.FunctionType:
                        yield cell.cell_contents
                except ValueError:  # not assigned yet
                    continue
        if type(member) is not types.FunctionType and not hasattr(type(member), "__get__"):
            return
        member = getattr(member, "__dict__", {}).get("__wrapped__")
