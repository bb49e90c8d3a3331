"""How the cache tells users what it does.

Messages hold users' names and paths, so their control characters are spelled out here.
"""

from __future__ import annotations

import contextlib
import contextvars
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

log = logging.getLogger("fingerprint")

_OURS = os.path.join(os.path.dirname(__file__), "")
_STANDARD = (os.path.join(os.path.dirname(os.__file__), ""), "<frozen ")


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


def printable(text: str) -> str:
    """Text with control characters spelled out, apart from its line breaks."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def _as_one_line(record: logging.LogRecord) -> bool:
    message = record.getMessage()
    if not message.isprintable():
        record.msg, record.args = printable(message).replace("\n", "\\n"), ()
    return True


log.addFilter(_as_one_line)


def tell(message: str) -> None:
    """A line on stderr, about something that works but costs more than it need."""
    print(f"fingerprint: {printable(message)}", file=sys.stderr)


class _Line(NamedTuple):
    file: str
    number: int
    namespace: dict[str, Any]


_handed_over: contextvars.ContextVar[_Line | None] = contextvars.ContextVar("line", default=None)


def warn(message: str) -> None:
    """Warn at the user's line. A pool's thread has none, and takes the one that waits for it."""
    line = (
        _users_line(sys._getframe())
        or _handed_over.get()
        or _users_line(sys._current_frames().get(threading.main_thread().ident or 0))
    )
    if line is None:
        warnings.warn(printable(message), CacheWarning, stacklevel=2)
        return
    module = str(line.namespace.get("__name__"))
    shown = line.namespace.setdefault("__warningregistry__", {})
    warnings.warn_explicit(printable(message), CacheWarning, line.file, line.number, module, shown)


@contextlib.contextmanager
def from_this_line() -> Iterator[None]:
    """A thread that is given a copy of the context in this block warns at the current line."""
    token = _handed_over.set(_users_line(sys._getframe()))
    try:
        yield
    finally:
        _handed_over.reset(token)


def _users_line(frame: FrameType | None) -> _Line | None:
    while frame:
        file = frame.f_code.co_filename
        if not file.startswith((_OURS, *_STANDARD)) and f"-packages{os.sep}" not in file:
            return _Line(file, frame.f_lineno, frame.f_globals)
        frame = frame.f_back
    return None
