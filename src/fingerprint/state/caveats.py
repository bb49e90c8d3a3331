"""Warns, on a miss or a hit, of the two ways in which a hit is known to differ from a run."""

from __future__ import annotations

from typing import Any

from ..report import warn
from ..rules.code.attributes import project_function
from ..tables import ById

_given: ById[set[str]] = ById()  # by code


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
    for message in messages:
        code = getattr(project_function(function), "__code__", type(function))
        given = _given.get(code) or _given.set(code, set())
        if message not in given:
            given.add(message)
            warn(message)
