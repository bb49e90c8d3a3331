"""Keeps a local store near `FINGERPRINT_MAX_SIZE`.

Each write adds its size to a tally. The store is scanned only when that passes the limit, and is
then pruned to well below it, so that many writes pass before the next scan.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from ..report import log
from . import eviction, tallies
from .layout import SIZE_TALLY, UPKEEP, Address
from .local import LocalStore

_PRUNE_TO = 0.9


class Limit:
    def __init__(self, local: LocalStore) -> None:
        self._local = local
        # By limit: how far the last scan had to leave the store above its aim, for entries in use.
        self._overdrawn: dict[int, float] = {}

    def enforce(self, most: int, spare: Collection[Address]) -> None:
        """`spare` are the entries that the caller is about to use."""
        tally = self._local.path(SIZE_TALLY)
        with contextlib.suppress(OSError):
            if 0 <= tallies.total(tally)[1] <= most + self._overdrawn.get(most, 0):
                return
        lock = self._local.lock(UPKEEP)
        if not lock.try_acquire():  # someone else is at it
            return
        try:
            with contextlib.suppress(OSError):
                tallies.restart(tally)  # first, so that what is written meanwhile counts
                tallies.add(tally, self._prune(most, spare))
        finally:
            lock.release()

    def _prune(self, most: int, spare: Collection[Address]) -> int:
        local, aim = self._local, most * _PRUNE_TO
        entries = list(local.entries())
        total = before = sum(listed.size for listed in entries)
        if total > aim:
            staying = {*spare, *local.holds.current()}
            for listed in eviction.cheapest(eviction.read(local, entries), total - aim, staying):
                with contextlib.suppress(OSError):  # another user's
                    if local.remove(listed.address):
                        total -= listed.size
            local.sweep()
            log.info("pruned %d bytes from %s", before - total, local.folder)
        newest = sum(listed.size for listed in entries if listed.address in spare)
        self._overdrawn[most] = max(0, total - newest - aim)
        return total
