"""Project code that has been put into a library."""

from __future__ import annotations

import functools
import types
from typing import Any

from ..traces import TRACES
from .attributes import project_function

_IMMUTABLE = 1 << 8
_HOLDERS: dict[type, str] = {
    property: "fget",
    classmethod: "__func__",
    staticmethod: "__func__",
    types.MethodType: "__func__",
    functools.partial: "func",
    functools.partialmethod: "func",
}


# For each class: its members when last seen, their ids, and the names of the patches among them.
_seen: dict[type, tuple[list[Any], list[int], list[str]]] = {}


def patches(cls: type) -> dict[str, Any]:
    """The project's own methods on a library's class or its bases."""
    found: dict[str, Any] = {}
    for base in cls.__mro__:
        if not base.__flags__ & _IMMUTABLE:
            members = vars(base).copy()
            ids = list(map(id, members.values()))
            if base not in _seen or _seen[base][1] != ids:
                names = [name for name, member in members.items() if is_patch(member)]
                _seen[base] = list(members.values()), ids, names
            for name in _seen[base][2]:
                found.setdefault(f".{name}", members[name])
    return dict(sorted(found.items()))


def is_patch(member: Any) -> bool:
    if type(member) in _HOLDERS:
        member = getattr(member, _HOLDERS[type(member)])
    if type(member) is not types.FunctionType or (function := project_function(member)) is None:
        return False
    # Generated methods have globals of their own.
    generated = function.__code__.co_filename.startswith(TRACES.generated_files)
    return not (generated and function.__name__.startswith("__"))
