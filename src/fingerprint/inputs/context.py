"""Which calls the running code is part of."""

from __future__ import annotations

import os
import stat
import threading
from collections.abc import Callable, Iterable
from typing import Any

from ..rules import index
from ..runs import Run, held_locks, innermost
from ..tables import ById
from .events import Event, Site

# The real ones, for our own use: a stand-in would only cost time.
_stat, _getcwd, lstat, readlink = os.stat, os.getcwd, os.lstat, os.readlink


def status_of(path: str) -> os.stat_result | None:
    """It may open the file, so it is for unwatched code."""
    try:
        return index.status_of(path)
    except (OSError, ValueError):
        return None


def is_file(path: str) -> bool:
    return _is(stat.S_ISREG, path)


def is_folder(path: str) -> bool:
    return _is(stat.S_ISDIR, path)


def _is(test: Callable[[int], bool], path: str) -> bool:
    try:
        return test(_stat(path).st_mode)
    except (OSError, ValueError):
        return False


def working_directory() -> str:
    try:
        return _getcwd().replace(os.sep, "/")
    except OSError:  # it was removed
        return ""


class Listener:
    """What events go to: the watch of a call, or the way to one in another process."""

    parents: tuple[Listener, ...] = ()
    locks: frozenset[str] = frozenset()
    waivers: tuple[str, ...] = ()
    wants_sites = False  # whether it asks which functions were running
    search_path: list[str] | None = None  # sys.path as the call found it

    def __init__(self) -> None:
        self.made: set[str] = set()  # what the call reads from these places is its own
        self.once: set[Any] = set()  # for reporters: what need not be reported again

    def take(self, event: Event, sites: frozenset[Site], remote: bool = False) -> None:
        raise NotImplementedError

    def spool(self) -> str | None:
        """The file to which other processes add their events."""
        raise NotImplementedError


Listeners = tuple[Listener, ...]

live: set[Listener] = set()  # while this is empty, no hook does anything
by_thread: ById[Listeners] = ById()  # for the threads that a call started, or that work for it
_threads: dict[int, threading.Thread] = threading._active  # type: ignore[attr-defined]


def chosen() -> Listeners | None:
    """The watches of the innermost run. None if that goes by the thread."""
    run = innermost()
    return run.watches if run else None


def current() -> Listeners:
    """The innermost calls that are still running, of those that this code is part of."""
    found = chosen()
    if found is None:
        thread = _threads.get(threading.get_ident())
        if thread is None or type(thread).__name__ == "_DummyThread":
            return tuple(live)  # native code calls back from its own threads, for whoever it is
        found = by_thread.get(thread) or ()
    return found if live.issuperset(found) else still_running(found)


def still_running(listeners: Iterable[Listener]) -> Listeners:
    found: list[Listener] = []
    for listener in listeners:
        found += [listener] if listener in live else still_running(listener.parents)
    return tuple(found)


def unwatched() -> Run:
    """For our own reading and writing, which is part of no call."""
    return Run(())


def locks_above() -> frozenset[str]:
    """The locks of the calls that this code is part of. To wait for one would be for ever."""
    if not live or (chosen() is None and threading.get_ident() not in _threads):
        return held_locks()
    return held_locks().union(*(listener.locks for listener in current()))
