"""Listing, explaining, checking and pruning entries. Nothing here unpickles."""

from __future__ import annotations

import contextlib
import heapq
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..explain.diff import diff
from ..explain.recording import distance
from ..explain.result import Change, Diff
from ..explain.snapshot import LARGEST_FILE, Snapshot, SnapshotError, loads
from .entry import DamagedError, Header, check_body, check_rows, read_header
from .layout import Listed, Shelf

# How many of the likeliest stored calls are compared in full.
_CANDIDATES = 25


class Stored(NamedTuple):
    shelf: Shelf
    listed: Listed
    header: Header | None  # None if it is damaged

    @property
    def function(self) -> str:
        return str(self.header["function"]) if self.header else self.listed.address.group[3:]

    @property
    def is_call(self) -> bool:
        """Whether it holds the result of a whole call, and so a snapshot."""
        return self.header is not None and self.header["sections"][0] > 0


def with_headers(shelf: Shelf, entries: Iterable[Listed]) -> Iterator[Stored]:
    for listed in entries:
        try:
            with shelf.open(listed.address.entry) as file:
                header = read_header(file, listed.address)
        except FileNotFoundError:  # pruned meanwhile
            continue
        except DamagedError:
            header = None
        yield Stored(shelf, listed, header)


def snapshot_of(stored: Stored) -> Snapshot:
    address = stored.listed.address
    with stored.shelf.open(address.entry) as file:
        size = read_header(file, address)["sections"][0]
        return loads(file.read(min(size, LARGEST_FILE + 1)), address.entry)


def explain(now: Snapshot, function: str, parts: dict[str, str], others: Iterable[Stored]) -> Diff:
    """How a call differs from the nearest of some stored ones."""

    def remoteness(stored: Stored) -> tuple[bool, int, float]:
        assert stored.header
        theirs = stored.header["parts"]
        unequal = sum(parts.get(label) != theirs.get(label) for label in parts | theirs)
        # Another project's function of the same name is no earlier version of this one.
        foreign = stored.function != function and parts.get("") != theirs.get("")
        return foreign, unequal, -stored.listed.used

    nearest = heapq.nsmallest(_CANDIDATES, (s for s in others if s.is_call), key=remoteness)
    diffs = []
    for stored in nearest:
        if remoteness(stored)[0] == remoteness(nearest[0])[0]:
            with contextlib.suppress(FileNotFoundError, DamagedError, SnapshotError):
                diffs.append(diff(snapshot_of(stored), now))
    if not diffs:
        return Diff(
            now.name, None, now.key, (Change(now.name, "added", "no stored call to compare with"),)
        )
    found = min(diffs, key=distance)
    return Diff(
        found.name, found.old_key, found.new_key, found.changes, _NOTES if found.notes else ()
    )


_NOTES = ("a store keeps text and code as digests, since they may hold secrets",)


def damage(shelf: Shelf, listed: Listed) -> str | None:
    """Read all of an entry. Returns what is wrong with it, if anything."""
    address = listed.address
    try:
        with shelf.open(address.entry) as file:
            header = check_body(file, address)
        for name, expected in header["files"].items():
            with shelf.open(f"{address.data}/{name}") as file:
                check_rows(file, expected)
    except FileNotFoundError:  # no damage if it was pruned meanwhile
        return "its rows are missing" if any(with_headers(shelf, [listed])) else None
    except DamagedError as error:
        return str(error)
    return None


def surplus(entries: Sequence[Listed], max_size: int | None, max_age: float | None) -> list[Listed]:
    """The entries to prune, least recently used first."""
    total, now, chosen = sum(listed.size for listed in entries), time.time(), []
    for listed in sorted(entries, key=lambda listed: listed.used):
        too_old = max_age is not None and now - listed.used > max_age
        if too_old or (max_size is not None and total > max_size):
            chosen.append(listed)
            total -= listed.size
    return chosen
