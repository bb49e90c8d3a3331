"""Finds the entries that a function's name, or the start of a key, stands for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..store.entry import lenders
from ..store.layout import Listed, Shelf
from ..store.upkeep import Stored, with_headers
from .output import progress

_SHORTEST_KEY = 4
_ALWAYS_READ = 10


def by_last_use(shelf: Shelf) -> list[Listed]:
    return sorted(shelf.entries(), key=lambda listed: -listed.used)


def matching(
    shelf: Shelf, entries: Iterable[Listed], which: str | None
) -> Iterator[tuple[Listed, Stored]]:
    for listed in entries:
        for stored in with_headers(shelf, [listed.address]):
            if which is None or _has_key(listed, which) or _has_name(stored, which):
                yield listed, stored


def with_their_rows(shelf: Shelf, which: str | None) -> list[tuple[Listed, Stored]]:
    """The matching entries, with the segments and the borrowed rows of steps, last used first."""
    entries = list(matching(shelf, progress(by_last_use(shelf), "Reading"), None))
    if which is None:
        return entries
    named = [
        stored for listed, stored in entries if _has_key(listed, which) or _has_name(stored, which)
    ]
    addresses = {stored.address for stored in named}.union(*(lenders(s.header) for s in named))
    keys = {key for s in named for key in (s.address._replace(variant=""), s.rows_key) if key}
    return [
        (listed, stored)
        for listed, stored in entries
        if stored.address in addresses
        or (stored.is_segment and not keys.isdisjoint((stored.rows_key, stored.whole_key)))
    ]


def latest(shelf: Shelf, which: str | None, or_notice: bool = False) -> Stored:
    """The matching call that was stored last, or the notice of a step that has only rows."""
    found, has_rows = None, False
    for read, (listed, stored) in enumerate(matching(shelf, by_last_use(shelf), which)):
        # None is used before it is made, but clocks and copies of a store blur that a little.
        if found and listed.used < found.created and read >= _ALWAYS_READ:
            break
        eligible = stored.is_call or (or_notice and stored.notice)
        if eligible and (found is None or stored.created > found.created):
            found = stored
        has_rows |= stored.is_segment
    if found is None and has_rows:
        raise ValueError(f"{which or 'the store'} has only rows, and no whole call to look at")
    if found is None:
        raise ValueError(f"no entry matches {which!r}" if which else "the store is empty")
    return found


def _has_key(listed: Listed, which: str) -> bool:
    return len(which) >= _SHORTEST_KEY and listed.address.key.startswith(which)


def _has_name(stored: Stored, which: str) -> bool:
    name = which.replace(".py:", ".").replace(":", ".").rpartition("/")[2]
    return f".{stored.function}".endswith(f".{name}")
