"""Which calls surround the running code."""

from __future__ import annotations

import contextvars
from collections.abc import Iterator
from typing import Any

INHERITED: Any = object()


class Run:
    """Work in progress. Code inside `with run:` is part of it, and of its parents.

    Entering and leaving change nothing else, so a run can be left and resumed any number of times,
    as a generator's is at each `yield`. One thread or task enters it at a time.
    """

    __slots__ = ("_token", "interval", "lock", "parent", "used_old", "watches")

    def __init__(self, watches: Any = INHERITED, lock: str = "", interval: Any = None) -> None:
        self.parent = parent = _current.get()
        if watches is INHERITED:
            watches = parent and parent.watches
        # What hears of the files that it reads. None if that goes by the thread.
        self.watches: tuple[Any, ...] | None = watches
        self.lock = lock  # the name of its key's lock. To wait for it in here would be for ever
        self.interval = interval  # the time during which it may change state
        self.used_old = False  # whether an entry from before inputs were watched has served it

    def __enter__(self) -> Run:
        self._token = _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)


_current: contextvars.ContextVar[Run | None] = contextvars.ContextVar("run", default=None)
innermost = _current.get


def around() -> Iterator[Run]:
    """The runs that this code is part of, the innermost first."""
    run = _current.get()
    while run:
        yield run
        run = run.parent


def held_locks() -> frozenset[str]:
    return frozenset([run.lock for run in around() if run.lock])
