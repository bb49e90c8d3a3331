"""Keeps a local store near `FINGERPRINT_MAX_SIZE`.

Each write adds its size to a tally. The store is scanned only when that passes the limit, and is
then pruned to well below it, so that many writes pass before the next scan.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection

from ..report import log
from . import tallies
from .layout import SIZE_TALLY, UPKEEP, Address
from .local import LocalStore

_PRUNE_TO = 0.9


def enforce(local: LocalStore, most: int, spare: Collection[Address]) -> None:
    """`spare` are the entries that the caller is about to use."""
    tally = local.path(SIZE_TALLY)
    with contextlib.suppress(OSError):
        if 0 <= tallies.total(tally)[1] <= most:
            return
    lock = local.lock(UPKEEP)
    if not lock.try_acquire():  # someone else is at it
        return
    try:
        with contextlib.suppress(OSError):
            tallies.restart(tally, 0)  # first, so that what is written meanwhile counts
            tallies.add(tally, _prune(local, most, spare))
    finally:
        lock.release()


def _prune(local: LocalStore, most: int, spare: Collection[Address]) -> int:
    entries = sorted(local.entries(), key=lambda listed: listed.used)
    total = before = sum(listed.size for listed in entries)
    if total <= most * _PRUNE_TO:
        return total
    spare = {*spare, *local.holds.current()}
    for listed in entries:
        if total <= most * _PRUNE_TO:
            break
        with contextlib.suppress(OSError):  # another user's
            if listed.address not in spare and local.remove(listed.address):
                total -= listed.size
    local.sweep()
    log.info("pruned %d bytes from %s", before - total, local.folder)
    return total
