"""What one call reads into a memo, a lazy load or an `lru_cache` is an input of later calls too."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from .callers import site_of
from .context import status_of
from .events import CARRIED, GLOB, HINTED, MENTIONED, PATH_KINDS, Event, Site


class Charges:
    """Works out which of a call's readings went into which of the carriers in its key."""

    def __init__(self, call: Any) -> None:
        carriers = getattr(call, "carriers", ())
        self._size: Callable[[Any], int | None] = getattr(call, "size_of", lambda carrier: None)
        self._carriers = [(carrier, frozenset(map(site_of, carrier.code))) for carrier in carriers]
        self._pending: list[tuple[Any, Event, int | None]] = []

    def __bool__(self) -> bool:
        return bool(self._carriers)

    def carried(self) -> Iterator[Event]:
        for carrier, _ in self._carriers:
            yield from list(carrier.inputs or ())

    def note(self, event: Event, sites: frozenset[Site], remote: bool) -> None:
        """A reading counts if code that fills the carrier was running, and the carrier then grew.

        A worker fills a copy of its own, whose size is not known here.
        """
        if event.how not in (HINTED, MENTIONED):
            for carrier, fillers in self._carriers:
                if not fillers.isdisjoint(sites):
                    self._pending.append((carrier, event, None if remote else self._size(carrier)))

    def settle(self) -> list[Event]:
        """Charge the carriers with what has gone into them so far, and return that."""
        pending, self._pending = self._pending, []
        charged = []
        for carrier, event, size in pending:
            if (size is None or size != self._size(carrier)) and not _was_temporary(event):
                carried = event._replace(how=CARRIED)
                charged.append(carried)
                carrier.inputs = carrier.inputs or {}
                carrier.inputs[carried] = None
        return charged


def _was_temporary(event: Event) -> bool:
    is_path = event.kind in PATH_KINDS and event.kind != GLOB
    return is_path and event.value is not None and status_of(event.place) is None
