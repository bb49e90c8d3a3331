"""The lines of `cache ls`: one for a call, and one for a step with all its segments."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence

from ..store.layout import Address, Listed
from ..store.upkeep import Stored
from .output import count, duration, moment, size

Entry = tuple[Listed, Stored]


def lines(entries: Sequence[Entry]) -> Iterator[str]:
    """`entries` come most recently used first, and so do the lines."""
    for parts in _folded(entries):
        results = [stored for _, stored in parts if not stored.is_segment]
        shown = results or [stored for _, stored in parts]
        times = [stored.seconds for stored in shown if stored.seconds is not None]
        took = duration(sum(times)) if times else ""
        room, used = sum(listed.size for listed, _ in parts), parts[0][0].used
        columns = f"{size(room):>9}  {took:>8}  {moment(used)[:19]}"
        yield f"{shown[0].address.key}  {columns}  {shown[0].function}{remark(shown)}"


def remark(parts: Sequence[Stored]) -> str:
    """About one entry, or the segments of one step."""
    if not parts[0].header:
        return " (damaged)"
    remarks = ["old"] if parts[0].is_old else []
    if all(stored.rows is not None for stored in parts):
        remarks.append(count(sum(stored.rows or 0 for stored in parts), "row"))
    elif parts[0].is_segment:
        remarks.append("rows")
    return f" ({', '.join(remarks)})" if remarks else ""


def _folded(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Segments go with the result of their step that was used last, or else with each other."""
    results: dict[Address | None, Address] = {}  # by their own key, and by that of their rows
    for _, stored in entries:
        if not stored.is_segment:
            for key in filter(None, (stored.address._replace(variant=""), stored.rows_key)):
                results.setdefault(key, stored.address)
    folded = collections.defaultdict(list)
    for listed, stored in entries:
        line: Address | None = stored.address
        if stored.is_segment:
            line = results.get(stored.rows_key) or results.get(stored.whole_key) or stored.rows_key
        folded[line].append((listed, stored))
    return list(folded.values())
