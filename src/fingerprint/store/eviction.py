"""Chooses what goes when a store is too large: what saves the least time for the room it takes."""

from __future__ import annotations

import collections
import contextlib
import time
from collections.abc import Collection, Iterable, Sequence

from .entry import lenders
from .layout import Address, Listed, Shelf
from .upkeep import Stored, with_headers

_NOISE = 0.05  # seconds. Quicker entries count as this, so that their last use decides
_UNTIMED = 1.0  # release 0.1 recorded no times
_DAY = 86400


def read(shelf: Shelf, entries: Iterable[Listed]) -> dict[Listed, Stored]:
    found = {}
    for listed in entries:
        with contextlib.suppress(PermissionError):  # another user's
            for stored in with_headers(shelf, [listed.address]):
                found[listed] = stored
    return found


def cheapest(
    entries: dict[Listed, Stored], excess: float, spare: Collection[Address] = ()
) -> list[Listed]:
    """Entries of at least `excess` bytes in all, if so many are neither `spare` nor lent to one."""
    lent = (lenders(stored.header) for stored in entries.values() if stored.address in spare)
    staying = set(spare).union(*lent)
    chosen = []
    for listed in _least_worth_first(entries):
        if excess <= 0:
            break
        if listed.address not in staying:
            chosen.append(listed)
            excess -= listed.size
    return chosen


def _least_worth_first(entries: dict[Listed, Stored]) -> list[Listed]:
    """An entry is worth the seconds that it saves, by its size and by the time since its use."""
    seconds, now = _seconds_saved(list(entries.values())), time.time()
    worth = {
        listed.address: max(seconds[listed.address], _NOISE)
        / max(listed.size, 1)
        / (max(now - listed.used, 0) + _DAY)
        for listed in entries
    }
    notes = collections.defaultdict(list)
    for stored in entries.values():
        if stored.is_segment and stored.rows == 0:
            notes[stored.rows_key].append(stored.address)
    # What an entry needs goes after it: the rows that it borrows, and the notes on its key.
    needed: dict[Address, float] = {}
    for stored in entries.values():
        for address in [*lenders(stored.header), *notes.get(stored.rows_key, ())]:
            needed[address] = max(needed.get(address, 0.0), worth[stored.address])

    def rank(listed: Listed) -> tuple[float, bool, float]:
        address = listed.address
        return max(worth[address], needed.get(address, 0.0)), address in needed, listed.used

    return sorted(entries, key=rank)


def _seconds_saved(entries: Sequence[Stored]) -> dict[Address, float]:
    """A step's whole result saves only what its segments do not, so that paid rows outlast it."""
    in_segments: dict[Address | None, float] = collections.defaultdict(float)
    for stored in entries:
        if stored.is_segment:
            in_segments[stored.rows_key] += stored.seconds or 0.0
    saved = {}
    for stored in entries:
        seconds = _UNTIMED if stored.seconds is None else stored.seconds
        if not stored.header:
            seconds = 0.0
        elif not stored.is_segment and not stored.notice:  # with one, rows may not be reusable
            seconds -= in_segments.get(stored.rows_key, 0.0)
        saved[stored.address] = seconds
    return saved
