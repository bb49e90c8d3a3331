"""How the cache tells users what it does."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import warnings

log = logging.getLogger("fingerprint")

_NOT_THE_CALLER = (
    os.path.join(os.path.dirname(__file__), ""),
    contextlib.__file__,
)


class CacheWarning(UserWarning):
    """The cache could not do its part. The call still returns its result.

    docs/messages.md gives the cause and the fix of each message.
    """


class Refusal(Exception):
    """Why something is not stored: a hit could not stand in for it."""

    def __init__(self, cause: str, fix: str = "") -> None:
        super().__init__(cause, fix)
        self.cause, self.fix = cause, fix

    def __str__(self) -> str:
        if not self.fix:
            return self.cause
        return f"{self.cause}{'.' if self.fix[0].isupper() else ';'} {self.fix}"

    def warning(self, function: str) -> str:
        return f"not storing the result of {function}: {self}"


def tell(message: str) -> None:
    """A line on stderr, about something that works but costs more than it need."""
    print(f"fingerprint: {message}", file=sys.stderr)


def warn(message: str) -> None:
    """Warn at the line that called into this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_CALLER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, CacheWarning, stacklevel=level)
