"""Finds the rows of a new result in the files of an earlier one, so that they are stored once."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
import pyarrow as pa
from datasets.table import MemoryMappedTable

from ..pickling import datasets as rows
from ..pickling.datasets import Slice as Run
from ..store.entry import DamagedError, rows_of
from ..store.layout import Address
from . import digests
from .segments import Segments

# Each run makes a result slower to open. Shorter ones are written again, and so become one.
_MOST_RUNS = 256
_SMALLEST_RUN = 16 << 10  # bytes
_MOST_TRIED = 8


def borrow(dataset: Any, shelf: Segments) -> bool:
    """Have `dataset` stored as runs of earlier files, and one file of the rest, if that pays."""
    table = dataset.data.table
    if dataset._indices is not None or table.nbytes < _SMALLEST_RUN:
        return False
    earlier = {path: MemoryMappedTable.from_file(path).table for path in _earlier_files(shelf)}
    earlier = {
        path: old for path, old in earlier.items() if old.schema == table.schema and len(old)
    }
    if not earlier:
        return False
    shortest = _SMALLEST_RUN * len(table) // table.nbytes
    found = _shared_runs(table, earlier, max(shortest, 1))
    if not found:
        return False
    rows.found_in.set(dataset, _with_the_rest(table, found, shelf.work))
    return True


def _earlier_files(shelf: Segments) -> list[str]:
    """The checked files of the step's latest whole result that is still stored."""
    store = shelf.store
    keys = dict.fromkeys(header["segment"]["whole"] for header in shelf.listed.values())
    for key in list(keys)[:_MOST_TRIED]:
        plain = Address(shelf.key.group, key)
        headers = store.headers([plain, *store.variants(plain)])
        for address in sorted(headers, key=lambda found: headers[found]["created"], reverse=True):
            with contextlib.suppress(OSError, DamagedError):
                try:
                    store.local.check_files(address, headers[address])
                except (OSError, DamagedError):
                    store.fetch(address, shelf.work)
                    store.local.check_files(address, headers[address])
                own, names = headers[address]["files"], rows_of(address, headers[address])
                oldest_first = sorted(names, key=lambda name: name.rpartition("/")[2] in own)
                return [store.local.path(name) for name in oldest_first]
    return []


def _shared_runs(table: Any, earlier: dict[str, Any], shortest: int) -> dict[int, Run]:
    """The longest runs of rows that an earlier file has too, by where they start in `table`."""
    paths = list(earlier)
    offsets = np.cumsum([0, *map(len, earlier.values())])
    old = np.concatenate([digests.of_rows(earlier[path]) for path in paths])
    places = _places(digests.of_rows(table), old)
    homes = np.searchsorted(offsets, places, "right") - 1
    breaks = (np.diff(places) != 1) | (np.diff(homes) != 0)
    starts = np.concatenate([[0], np.flatnonzero(breaks) + 1])
    lengths = np.diff(starts, append=len(places)) * (places[starts] >= 0)
    found = {}
    for n in np.argsort(lengths)[::-1][:_MOST_RUNS]:
        start, home = int(starts[n]), homes[starts[n]]
        if lengths[n] >= shortest:
            found[start] = Run(paths[home], int(places[start] - offsets[home]), int(lengths[n]))
    return found


def _places(new: Any, old: Any) -> Any:
    """Where each new row is among the old, or -1.

    A row that occurs many times, such as an empty line, is looked for beside the nearest rows that
    do not, so that it breaks no run.
    """
    found = digests.Finder(old).find(new)
    repeated = np.isin(new["high"], old["high"][digests.copy_numbers(old) > 0])
    numbers = np.arange(len(new))
    anchors = np.flatnonzero((found >= 0) & ~repeated)
    shifts = np.concatenate([[0], found[anchors] - anchors, [len(old) - len(new)]])
    before = np.searchsorted(anchors, numbers, "right")
    for shift in (shifts[before + 1], shifts[before]):
        guess = np.clip(numbers + shift, 0, len(old) - 1)
        found = np.where(old[guess] == new, guess, found)
    return found


def _with_the_rest(table: Any, found: dict[int, Run], work: str) -> list[Run]:
    runs, gaps = [], []
    done = written = 0
    for start in [*sorted(found), len(table)]:
        if start > done:
            gaps.append(table.slice(done, start - done))
            runs.append(Run("", written, start - done))
            written += start - done
        if start in found:
            runs.append(found[start])
            done = start + found[start].length
    path = rows.write(pa.concat_tables(gaps).to_reader(), work) if gaps else ""
    return [run._replace(path=run.path or path) for run in runs]
