"""Finds the entries that a function's name, or the start of a key, stands for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..store.layout import Listed, Shelf
from ..store.upkeep import Stored, with_headers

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


def latest(shelf: Shelf, which: str | None) -> Stored:
    """The matching call that was stored last."""
    found = None
    for read, (listed, stored) in enumerate(matching(shelf, by_last_use(shelf), which)):
        # None is used before it is made, but clocks and copies of a store blur that a little.
        if found and listed.used < found.created and read >= _ALWAYS_READ:
            break
        if stored.is_call and (found is None or stored.created > found.created):
            found = stored
    if found is None:
        raise ValueError(f"no entry matches {which!r}" if which else "the store is empty")
    return found


def _has_key(listed: Listed, which: str) -> bool:
    return len(which) >= _SHORTEST_KEY and listed.address.key.startswith(which)


def _has_name(stored: Stored, which: str) -> bool:
    name = which.replace(".py:", ".").replace(":", ".").rpartition("/")[2]
    return f".{stored.function}".endswith(f".{name}")
