"""Which of the functions in a key are methods."""

from __future__ import annotations

from types import CodeType, FunctionType

from ..hashing import kinds
from ..origins.libraries import library_of_class
from ..rules.code.attributes import project_function
from .survey import Survey


def all_methods(survey: Survey) -> set[FunctionType]:
    """The functions that are given their object: those that say so, and those that a class has."""
    found = {f for f in survey.functions if f.__code__.co_varnames[:1] in (("self",), ("cls",))}
    objects = survey.subjects.values()
    classes = {obj if issubclass(type(obj), type) else type(obj) for obj in objects}
    for base in {base for cls in classes for base in cls.__mro__ if not library_of_class(base)}:
        for member in vars(base).values():
            if method := project_function(member.fget if type(member) is property else member):
                found.add(method)
    return found


def plain_methods(survey: Survey) -> set[FunctionType]:
    """Methods that run only if the project's code names them: no library's base calls them."""
    found = set()
    for node, cls in survey.subjects.items():
        if node.kind == kinds.CLASS and not any(map(library_of_class, cls.__mro__[:-1])):
            for name, member in vars(cls).items():
                code: CodeType | None = getattr(project_function(member), "__code__", None)
                if code and code.co_name == name and not name.startswith("__"):
                    found.add(project_function(member))
    return {function for function in found if function is not None and function is not survey.entry}
