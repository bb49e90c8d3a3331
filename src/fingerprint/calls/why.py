"""Why a call would miss."""

from __future__ import annotations

from ..explain.result import Change, Diff
from ..explain.snapshot import from_graph
from ..report import warn
from ..store import nearest, upkeep
from ..store.entry import Header
from ..store.layout import Shelf
from .lookup import Lookup


def facts(lookup: Lookup) -> Header:
    """The fields of a header that say which call it is."""
    call = lookup.call
    found = {"function": lookup.function, "parts": call.part_digests()}
    if call.key_without_files:
        found["without files"] = call.key_without_files
    return found


def why(lookup: Lookup) -> Diff:
    """Falsy if it would hit. Nothing is unpickled."""
    call, store = lookup.call, lookup.store
    problem = None
    for address, header, shared in lookup.headers():
        shelf: Shelf = store.remote if shared and store.remote else store.local
        if lookup.objections(header, first=True):
            lookup.refused.setdefault(address, header)
        elif (problem := upkeep.fault(shelf, address)) is None:
            return Diff(call.name, call.key, call.key)
    if not problem and not lookup.refused:
        problem = upkeep.damage(store.local, lookup.address)
    if problem:
        change = Change(call.name, "content", f"its entry cannot be used: {problem}")
        return Diff(call.name, None, call.key, (change,))
    return why_missed(lookup)


def why_missed(lookup: Lookup) -> Diff:
    """For a look-up that has failed."""
    call = lookup.call
    if changes := lookup.nearest_objections():
        return Diff(call.name, call.key, call.key, tuple(changes))
    known = facts(lookup)
    others: list[upkeep.Stored] = []
    for shelf in lookup.store.reachable_shelves():
        try:
            others += nearest.similar(shelf, lookup.address.group, known, others)
        except OSError as error:
            warn(f"cannot list the stored calls of {call.name}: {error}")
    others = [other for other in others if other.address.key != call.key]
    return nearest.explain(from_graph(call.graph), known, others)


def lines(difference: Diff) -> list[str]:
    """A line for each cause, without the function's name."""
    found = []
    for change in difference:
        path = "" if change.path == difference.name else change.path
        path = path.removeprefix(f"{difference.name} → ")
        found.append(f"{path}: {change.message}" if path else change.message)
    return found
