"""Finds the rows of a new result in the files of an earlier one, so that they are stored once."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from datasets.table import MemoryMappedTable

from ..pickling import datasets as rows
from ..pickling.datasets import Slice
from ..rows import copies
from ..rules.data import mapped
from ..store.entry import DamagedError, Header, rows_of
from ..store.layout import Address
from ..store.stores import Store
from . import digests

# Each run makes a result slower to open. Shorter ones are written again, and so become one.
_MOST_RUNS = 256
_SMALLEST_RUN = 16 << 10  # bytes
_MOST_TRIED = 8
Results = dict[Address, Header]


def borrow(dataset: Any, store: Store, results: Callable[[], Results], work: str) -> bool:
    """Have `dataset` stored as runs of earlier files, and one file of the rest, if that pays."""
    table = dataset.data.table
    if dataset._indices is not None or table.nbytes < _SMALLEST_RUN:
        return False
    with contextlib.suppress(OSError):  # this only saves space
        for paths in _files_of(store, results()):
            tables = {path: MemoryMappedTable.from_file(path).table for path in paths}
            earlier = {
                p: old for p, old in tables.items() if old.schema == table.schema and len(old)
            }
            if earlier:
                return _use(dataset, _shared_runs(table, earlier, _shortest(table)), work)
    return False


def borrow_start(dataset: Any, earlier: Any, length: int, work: str) -> bool:
    """The same for a dataset that is known to begin with so many rows of a stored one."""
    found: dict[int, Any] = {}
    done = 0
    for block in mapped.blocks(earlier.data):
        start = sum(step[1][0] for step in block.replays if step[0] == "slice")
        size = min(len(block), length - done)
        if size >= _shortest(dataset.data.table) and len(found) < _MOST_RUNS:
            found[done] = Slice(block.path, start, size)
        done += len(block)
    with contextlib.suppress(OSError):
        return _use(dataset, found, work)
    return False


def _shortest(table: Any) -> int:
    return int(max(1, _SMALLEST_RUN * len(table) // (table.nbytes + 1)))


def _use(dataset: Any, found: dict[int, Slice], work: str) -> bool:
    if found:
        rows.found_in.set(dataset, _with_the_rest(dataset.data.table, found, work))
    return bool(found)


def _files_of(store: Store, results: Results) -> Iterator[list[str]]:
    """The checked files of each result that is still whole, the oldest file first."""
    for address, header in itertools.islice(results.items(), _MOST_TRIED):
        try:
            store.local.check_files(address, header)
        except (OSError, DamagedError):
            continue
        own, names = header["files"], rows_of(address, header)
        ordered = sorted(names, key=lambda name: name.rpartition("/")[2] in own)
        yield [store.local.path(name) for name in ordered]


def _shared_runs(table: Any, earlier: dict[str, Any], shortest: int) -> dict[int, Slice]:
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
            found[start] = Slice(paths[home], int(places[start] - offsets[home]), int(lengths[n]))
    return found


def _places(new: Any, old: Any) -> Any:
    """Where each new row is among the old, or -1.

    A row that occurs many times, such as an empty line, is looked for beside the nearest rows that
    do not, so that it breaks no run.
    """
    found = digests.Finder(old).find(new)
    repeated = np.isin(new["high"], old["high"][copies.numbers(old) > 0])
    numbers = np.arange(len(new))
    anchors = np.flatnonzero((found >= 0) & ~repeated)
    shifts = np.concatenate([[0], found[anchors] - anchors, [len(old) - len(new)]])
    before = np.searchsorted(anchors, numbers, "right")
    for shift in (shifts[before + 1], shifts[before]):
        guess = np.clip(numbers + shift, 0, len(old) - 1)
        found = np.where(old[guess] == new, guess, found)
    return found


def _with_the_rest(table: Any, found: dict[int, Slice], work: str) -> list[Slice]:
    runs, gaps = [], []
    done = written = 0
    for start in [*sorted(found), len(table)]:
        if start > done:
            gaps.append(table.slice(done, start - done))
            runs.append(Slice("", written, start - done))
            written += start - done
        if start in found:
            runs.append(found[start])
            done = start + found[start].length
    path = rows.write(pa.concat_tables(gaps).to_reader(), work) if gaps else ""
    return [run._replace(path=run.path or path) for run in runs]
