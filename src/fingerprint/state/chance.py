"""What the project's code takes from libraries, to tell where it draws on chance."""

from __future__ import annotations

import sys
from collections.abc import Container, Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from ..bytecode.fills import Fill
from ..bytecode.summary import summarise
from ..rules.generators import draws_from_the_system
from ..rules.reading import instance_dict
from .draw_hooks import untapped
from .filling import used_by
from .survey import Survey, nodes_below
from .variables import captured

LibraryName = tuple[str, str]  # a package, and the last name of something in it


def library_names(
    functions: Iterable[FunctionType], only: Container[str] | None = None
) -> Iterator[LibraryName]:
    """All that the code takes from a module, or all that it takes through the variables `only`."""
    for function in functions:
        summary = summarise(function.__code__)
        for found in summary.imports:
            package = found.module.partition(".")[0]
            yield from ((package, path[-1]) for path in found.paths if path)
        free = {name: summary.variables[name] for name in summary.free}
        for name, paths in (summary.globals | free).items():
            if only is None or name in only:
                yield from _named(untapped(captured(function, name).get()), paths)


def _named(value: Any, paths: Any) -> Iterator[LibraryName]:
    if issubclass(type(value), ModuleType):
        package = str(instance_dict(value).get("__name__")).partition(".")[0]
        yield from ((package, path[-1] if path else "") for path in paths)
    elif type(value).__name__.endswith(("function", "method")):  # from random import seed
        owner = getattr(value, "__self__", None)
        is_method = owner is not None and not issubclass(type(owner), ModuleType)
        module = type(owner).__module__ if is_method else value.__module__
        if module in sys.modules:
            yield module.partition(".")[0], value.__name__


def names_below(nodes: Iterable[Any], survey: Survey) -> set[LibraryName]:
    """Those of the functions among these nodes, and of every helper that they reach."""
    below = set(nodes_below(nodes))
    return set(library_names(f for f, node in survey.functions.items() if node in below))


def names_in_fill(function: FunctionType, fill: Fill, survey: Survey) -> set[LibraryName]:
    """Those that make the value of a memo or a lazy load, and not the rest of its function."""
    own = library_names([function], {place.name for place in fill.reads})
    return {*own, *names_below(used_by(function, fill, survey), survey)}


def is_fresh(names: Iterable[LibraryName]) -> bool:
    """Whether code that uses these gives another value each time, whatever is seeded."""
    return any(draws_from_the_system(*name) for name in names)
