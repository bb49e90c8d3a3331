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


class Unstorable(Exception):
    """A result that a hit could not stand in for. Its text is the whole warning."""


def warn(message: str) -> None:
    """Warn at the line that called into this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_CALLER):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, CacheWarning, stacklevel=level)
