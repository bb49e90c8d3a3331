"""What one call reads into a memo, a lazy load or an `lru_cache` is an input of later calls too.

So is the presence of a file that it writes there, since later calls will not write it again.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from . import events as words
from .callers import site_of
from .context import status_of
from .events import CARRIED, GLOB, PATH_KINDS, Event, Site
from .filesystem import is_temporary
from .measures import presence_of

_NOT_CARRIED = frozenset({words.HINTED, words.MENTIONED, words.APPENDED, words.SCRATCH})


class Charges:
    """Works out which of a call's readings went into which of the carriers in its key."""

    def __init__(self, call: Any) -> None:
        carriers = getattr(call, "carriers", ())
        self._size: Callable[[Any], int | None] = getattr(call, "size_of", lambda carrier: None)
        self._carriers = [(each, frozenset(map(site_of, each.code or ()))) for each in carriers]
        self._told: dict[int, int] = {}  # how many of each carrier's inputs `news` has given
        self._pending: list[tuple[Any, Event, int | None]] = []

    def __bool__(self) -> bool:
        return bool(self._carriers)

    def news(self, others: Iterable[Charges]) -> list[Event]:
        """What has gone into the carriers since this was last asked.

        `others` are those of the calls that run beside this one, which have not settled yet.
        """
        found: list[Event] = []
        for carrier, _ in self._carriers:
            told = self._told.get(id(carrier), 0)
            if carrier.inputs and len(carrier.inputs) > told:
                new = list(itertools.islice(carrier.inputs, told, None))
                self._told[id(carrier)] = told + len(new)
                found += new
        for other in others:
            found += (event for carrier, event in other._charged() if self._has(carrier))
        return found

    def _has(self, carrier: Any) -> bool:
        return any(carrier is own for own, _ in self._carriers)

    def note(self, event: Event, sites: frozenset[Site], remote: bool) -> None:
        """An event counts if code that fills the carrier was running, and the carrier then grew.

        A worker fills a copy of its own, whose size is not known here. Native code shows no
        frame, so it may always be running.
        """
        if event.how not in _NOT_CARRIED:
            for carrier, fillers in self._carriers:
                if carrier.code is None or not fillers.isdisjoint(sites):
                    self._pending.append((carrier, event, None if remote else self._size(carrier)))

    def settle(self) -> None:
        """Charge the carriers with what has gone into them so far."""
        count = len(self._pending)
        for carrier, event in self._charged():
            carrier.inputs = carrier.inputs or {}
            carrier.inputs[event] = None
        del self._pending[:count]

    def _charged(self) -> Iterator[tuple[Any, Event]]:
        for carrier, event, size in list(self._pending):
            has_grown = size is None or size != self._size(carrier)
            if has_grown and (carried := _as_carried(event)):
                yield carrier, carried


def _as_carried(event: Event) -> Event | None:
    if event.how == words.GUESSED:
        return event
    if event.how not in words.WRITES:
        return None if _was_temporary(event) else event._replace(how=CARRIED)
    if event.kind not in PATH_KINDS or is_temporary(event.place):
        return None
    presence = presence_of(status_of(event.place))
    return Event(CARRIED, words.PRESENCE, event.name, presence, event.cwd) if presence else None


def _was_temporary(event: Event) -> bool:
    is_path = event.kind in PATH_KINDS and event.kind != GLOB
    return is_path and event.value is not None and status_of(event.place) is None
