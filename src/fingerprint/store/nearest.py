"""Explains a miss against the nearest stored call, which it finds without reading them all."""

from __future__ import annotations

import contextlib
import heapq
from collections.abc import Iterable, Sequence

from ..explain.diff import diff
from ..explain.recording import distance
from ..explain.result import Change, Diff
from ..explain.snapshot import Snapshot, SnapshotError
from .entry import DamagedError, Header, arguments_of, clues
from .layout import Shelf
from .upkeep import Stored, snapshot_of, with_headers

_COMPARED = 25  # how many stored calls are compared in full

_NOTES = (
    "a store keeps text and code as digests, since they may hold secrets; "
    "FINGERPRINT_VALUES=1 keeps them too",
)


def similar(shelf: Shelf, group: str, call: Header, known: Sequence[Stored] = ()) -> list[Stored]:
    """Stored calls that may be near to one with this header, beyond those `known`."""
    seen = {stored.address for stored in known}
    noted = shelf.similar(group, clues(call))
    found = _calls(with_headers(shelf, (address for address in noted if address not in seen)), call)
    if found or known:
        return found
    return _calls(with_headers(shelf, shelf.unnoted(group)), call)


def _calls(entries: Iterable[Stored], call: Header) -> list[Stored]:
    """Those that were stored before `call`, if that is an entry itself."""
    before = call.get("created", float("inf"))
    return [stored for stored in entries if stored.is_call and stored.created < before]


def explain(now: Snapshot, call: Header, others: Iterable[Stored]) -> Diff:
    """How a call differs from the nearest of some stored ones."""
    parts = call["parts"]

    def kinship(stored: Stored) -> tuple[bool, bool]:
        theirs = stored.header["parts"]
        # Another project's function of the same name is no earlier version of this one.
        foreign = stored.function != call["function"] and parts.get("") != theirs.get("")
        same_files = call.get("without files", 0) == stored.header.get("without files")
        # With the same arguments, the cause is what the caller cannot see.
        return foreign, not (same_files or arguments_of(theirs) == arguments_of(parts))

    def remoteness(stored: Stored) -> tuple[tuple[bool, bool], int, float]:
        theirs = stored.header["parts"]
        unequal = sum(parts.get(label) != theirs.get(label) for label in parts | theirs)
        return kinship(stored), unequal, -stored.created

    diffs = []
    likeliest = heapq.nsmallest(_COMPARED, others, key=remoteness)
    for stored in likeliest:
        if kinship(stored) == kinship(likeliest[0]):
            with contextlib.suppress(FileNotFoundError, DamagedError, SnapshotError):
                diffs.append(diff(snapshot_of(stored), now))
    found = min(filter(None, diffs), key=distance, default=None)
    if found is None:
        nothing = Change(now.name, "added", "no stored call to compare with")
        return Diff(now.name, None, now.key, (nothing,))
    notes = _NOTES if found.notes else ()
    return Diff(found.name, found.old_key, found.new_key, found.changes, notes)


def explain_stored(stored: Stored) -> Diff:
    """Why the call that an entry holds was a miss."""
    now = snapshot_of(stored)
    if because := stored.header.get("because"):
        changes = (Change(str(path), str(kind), str(text)) for path, kind, text in because)
        return Diff(now.name, now.key, now.key, tuple(changes))
    shelf, group = stored.shelf, stored.address.group
    others = similar(shelf, group, stored.header)
    if not others:  # no call waits for this, so it may list them all
        latest = heapq.nlargest(_COMPARED, shelf.entries(group), key=lambda listed: listed.used)
        others = _calls(with_headers(shelf, (listed.address for listed in latest)), stored.header)
    return explain(now, stored.header, others)
