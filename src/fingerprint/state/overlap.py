"""Tells whether another call could have made, or seen, the writes that one call has found."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from ..runs import around

_clock = itertools.count(1)
_running: dict[Interval, None] = {}
# While calls overlap: for each thing that a finished call could write, that call.
_last: dict[Hashable, Interval] = {}


class Interval:
    """The time during which one call runs, or applies its writes."""

    writes_so_far = 0  # in this process, so that a call can tell whether its key may be out of date

    def __init__(
        self, watched: Callable[[], Iterable[Hashable]], ordinary: Callable[[], set[Any]] = set
    ) -> None:
        self._watched, self._ordinary = watched, ordinary
        self._around = _intervals_around()
        self._start, self._end = next(_clock), 0

    def __enter__(self) -> Interval:
        _running[self] = None
        return self

    def __exit__(self, *exception: object) -> None:
        _running.pop(self, None)
        self._end = next(_clock)
        if not _running:
            _last.clear()
        elif len(_running) > len(self._around):
            _last.update(dict.fromkeys(self._watched(), self))
        # `_last` may keep this interval, which must not keep its call's objects alive.
        self._watched, self._ordinary = tuple, set

    def rivals_for(self, written: set[Hashable]) -> set[Hashable]:
        """Those of these things that an unrelated call has had in its key meanwhile."""
        found = set()
        for thing in written:
            other = _last.get(thing)
            if other and other._end > self._start and self not in other._around:
                found.add(thing)
        for other in list(_running):
            if found == written:
                break
            if other is not self and other not in self._around and self not in other._around:
                found |= written.intersection(other._watched())
        return found


def _intervals_around() -> list[Interval]:
    return [run.interval for run in around() if run.interval]


def ordinary_around() -> set[Any]:
    """The variables that the calls around this one depend on, such as a log that one returns."""
    return {ident for interval in _intervals_around() for ident in interval._ordinary()}


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)
