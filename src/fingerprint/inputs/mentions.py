"""A string or a path that names an existing file is an input, since native code may read it.

Nearly all strings are ordinary text, so they are told apart without a system call: the first
part of a file's name is in the listing of the working directory, or in that of the root.
"""

from __future__ import annotations

import contextlib
import os
import pathlib
import sys
import time
from collections.abc import Container, Iterable
from typing import Any

from ..rules.index import file_signature, until_next_tick
from . import places
from .callers import Caller
from .context import current, is_file, status_of, unwatched
from .events import FILE, MENTIONED
from .reporting import Reporter

LONGEST_NAME = 1024
_FEW = 16
_PLAIN = frozenset({int, float, bool, type(None), bytes})
_IGNORES_CASE = sys.platform in ("darwin", "win32")
_TRUSTED_FOR = 0.0005  # seconds, so that looking at the folder again takes a hundredth of the time


class _Anything:
    def __contains__(self, name: object) -> bool:
        return True


class _Starts:
    """How the name of an existing file can begin."""

    def __init__(self) -> None:
        self.here: Container[str] = _Anything()
        self.root: Container[str] = _Anything()
        self.until = 0.0
        self._signature: object = None  # of the working directory, when it was listed
        self._next_listing = 0.0

    def admit(self, text: str) -> bool:
        first, _, rest = (_folded(text) if _IGNORES_CASE else text).partition("/")
        if first:
            return first in self.here
        return bool(rest) and rest.partition("/")[0] in self.root

    def refresh(self) -> None:
        status, began = status_of("."), time.monotonic()
        if status is None or file_signature(status) != self._signature:
            self.here, self._signature = _Anything(), None
            # While the folder keeps changing, it is cheaper to ask for each name.
            if status and until_next_tick(status.st_mtime_ns) <= 0 and began > self._next_listing:
                with unwatched(), contextlib.suppress(OSError):
                    self.root, self.here = _listed("/"), {".", "..", "~", *_listed(".")}
                    self._signature = file_signature(status)
                self._next_listing = began + 100 * (time.monotonic() - began)
        self.until = time.monotonic() + _TRUSTED_FOR


def _listed(folder: str) -> set[str]:
    names = os.listdir(folder)
    return set(map(str.lower, names) if _IGNORES_CASE else names)


_starts = _Starts()


def files_named(values: Iterable[Any], depth: int = 4) -> list[str]:
    """The names of existing files, among these values and in their containers."""
    if time.monotonic() > _starts.until:
        _starts.refresh()
    here, found = _starts.here, []
    for value in values:
        cls = type(value)
        if cls is str:
            if len(value) <= LONGEST_NAME and (value in here or "/" in value or _IGNORES_CASE):
                if _starts.admit(value):
                    found += _if_file(value)
        elif cls in _PLAIN:
            continue
        elif issubclass(cls, (str, pathlib.PurePath, os.DirEntry)):
            found += _if_file(str.__str__(os.fsdecode(value)))
        elif depth and issubclass(cls, (list, tuple)):
            if cls is not list:  # a subclass may do anything when it is read
                value = [*(list if issubclass(cls, list) else tuple).__iter__(value)]
            if len(value) <= _FEW or type(value[0]) not in (int, float):  # token ids, or a vector
                found += files_named(value, depth - 1)
        elif depth and issubclass(cls, dict):
            found += files_named(list(dict.values(value)), depth - 1)
    return found


def _if_file(name: str) -> list[str]:
    if name.startswith("~/"):
        with unwatched():
            name = os.path.expanduser(name)
    return [name] if is_file(name) else []


def _folded(text: str) -> str:
    if os.name == "nt" and (text[1:2] == ":" or text.startswith("\\\\")):
        return "."  # a drive or a share, which is not listed
    return text.lower().replace(os.sep, "/")


def mention(values: Iterable[Any]) -> None:
    """Just after a row or a batch: the files that these values name were among its inputs."""
    if (names := files_named(values)) and (listeners := current()):
        with unwatched():
            report(Reporter(listeners, Caller([], sys._getframe(), by_library=False)), names)


def report(reporter: Reporter, names: Iterable[str]) -> None:
    for name in names:
        if not places.is_installed(os.path.abspath(name)):
            reporter.read(name, FILE, MENTIONED)
