"""The error for state that cannot be read."""

from __future__ import annotations

from typing import Any


class UnhashableError(TypeError):
    """An object's state cannot be read, so no key would be safe.

    `path` leads from the hashed object to the unreadable one, `type` names its class, and `fix`
    is code to paste. docs/messages.md explains each reason.
    """

    def __init__(self, reason: str, path: str = "", type: str = "", fix: str = "") -> None:
        Exception.__init__(self, reason)
        self.reason, self.path, self.type, self.fix = reason, path, type, fix

    def __str__(self) -> str:
        if not self.path:
            return self.reason
        problem = f"cannot hash {self.path} ({self.type}): {self.reason}"
        return f"{problem}.\n{self.fix}" if self.fix else problem

    def __reduce__(self) -> tuple[Any, ...]:
        return self.__class__, (self.reason, self.path, self.type, self.fix)


class UnreadablePart(UnhashableError):
    """For a selection from a file. One file has many, so it cannot stand for any of them."""


class MissingFileError(UnhashableError, FileNotFoundError):
    """A `File` that matches nothing."""
