"""The rows that an index picks from an Arrow table, in bounded memory and linear time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...hashing.stream import WINDOW

# Each pass may visit every chunk, so a fixed size of pass would make the time quadratic.
_PASSES = 12
_LARGEST_PASS = 64 * WINDOW


def take(table: Any, indices: Any) -> Iterator[Any]:
    """Tables of the selected rows, in order. `Table.take` would first join all the chunks."""
    batches = [batch for batch in table.to_batches() if len(batch)]
    if not batches:
        return
    starts = np.cumsum([0, *map(len, batches)])
    size = table.nbytes + 1
    per_pass = max(1, min(max(size // _PASSES, 2 * WINDOW), _LARGEST_PASS) * len(table) // size)
    per_window = max(1, WINDOW * len(table) // size)
    for start in range(0, len(indices), per_pass):
        wanted = indices.slice(start, per_pass).to_numpy().astype(np.int64)
        try:
            gathered, places = _gather(batches, starts, wanted)
        except pa.ArrowNotImplementedError:  # Arrow cannot take from views
            for first in range(0, len(wanted), per_window):
                yield _row_by_row(batches, starts, wanted[first : first + per_window])
            continue
        for first in range(0, len(places), per_window):
            yield gathered.take(places[first : first + per_window])
        del gathered


def _gather(batches: list[Any], starts: Any, wanted: Any) -> tuple[Any, Any]:
    """The wanted rows in the table's own order, and where each is to be found among them."""
    order = np.argsort(wanted)
    wanted = wanted[order]
    cuts = np.searchsorted(wanted, starts)
    counts = np.diff(cuts)
    within = pa.array(wanted - np.repeat(starts[:-1], counts))
    pieces = [
        pc.call_function("take", [batches[n], within.slice(cuts[n], counts[n])])
        for n in np.flatnonzero(counts).tolist()
    ]
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return pa.Table.from_batches(pieces).combine_chunks(), places


def _row_by_row(batches: list[Any], starts: Any, wanted: Any) -> Any:
    homes = np.searchsorted(starts, wanted, "right") - 1
    places = zip(homes.tolist(), (wanted - starts[homes]).tolist(), strict=True)
    rows = [batches[home].slice(place, 1) for home, place in places]
    return pa.Table.from_batches(rows).combine_chunks()
