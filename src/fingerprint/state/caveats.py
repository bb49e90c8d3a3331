"""Warns, on a miss or a hit, of the ways in which a hit is known to differ from a run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..report import warn
from ..tables import ById
from .survey import functions_behind

_given: ById[set[str]] = ById()  # by code


def warn_of_shortfall(name: str, function: Any, variables: Iterable[str]) -> None:
    message = (
        f"{name} reuses what an earlier release stored, which lacks what it added to "
        f"{', '.join(variables)}. To get those additions, compute it once more: with .refresh(), "
        "or for a step with load_from_cache_file=False"
    )
    _warn_once(function, [message])


def give(name: str, function: Any, record: dict[str, Any]) -> None:
    messages = [
        f"{name} changes its argument {argument} in place and returns it. A hit returns a copy, "
        "and leaves the argument as it was: use the result, or begin the function with "
        f"{argument} = copy.deepcopy({argument})"
        for argument in record.get("copied", ())
    ]
    messages += [
        f"{name} draws from the global generator of {library} without seeding it. A hit repeats "
        "the first result, whatever the seed: pass the function a generator or a seed"
        for library in record.get("draws", ())
    ]
    _warn_once(function, messages)


def _warn_once(function: Any, messages: list[str]) -> None:
    for message in messages:
        code = next((f.__code__ for f in functions_behind(function)[-1:]), type(function))
        given = _given.get(code) or _given.set(code, set())
        if message not in given:
            given.add(message)
            warn(message)
