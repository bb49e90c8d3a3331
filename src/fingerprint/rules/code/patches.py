"""Project code that has been put into a library."""

from __future__ import annotations

import functools
import types
from typing import Any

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


def patches(cls: type) -> dict[str, Any]:
    """The project's own methods on a library's class or its bases."""
    found: dict[str, Any] = {}
    for base in cls.__mro__:
        if not base.__flags__ & _IMMUTABLE:
            home = base.__module__
            for name, member in list(vars(base).items()):
                if (
                    type(member) is types.FunctionType
                    and member.__globals__.get("__name__") == home
                ):
                    continue
                if is_patch(member):
                    found.setdefault(f".{name}", member)
    return dict(sorted(found.items()))


def is_patch(member: Any) -> bool:
    if type(member) in _HOLDERS:
        member = getattr(member, _HOLDERS[type(member)])
    if type(member) is not types.FunctionType or (function := project_function(member)) is None:
        return False
    # Methods that dataclasses, attrs and namedtuple generate have globals of their own.
    generated = function.__code__.co_filename.startswith(("<string", "<attrs", "<generated"))
    return not (generated and function.__name__.startswith("__"))
