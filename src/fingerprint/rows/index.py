"""Which segment holds a unit, found without opening the others.

The index is a few sorted tables, each at least twice as long as the next. It is derived from the
segments and only gives hints, so a lost or damaged file costs only time.
"""

from __future__ import annotations

import contextlib
import glob
import hashlib
import json
import mmap
import os
import secrets
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_128

Summary = dict[str, Any]  # a segment's `units`, `views`, `absorbs`, `size` and `seconds`
# Below both of these, reading the segments themselves is as quick as keeping a file.
_FEWEST_SEGMENTS, _FEWEST_UNITS = 5, 10_000
_AT_ONCE = 1 << 16  # units that are sorted in memory


class Table(NamedTuple):
    summaries: dict[str, Summary]  # by variant
    highs: Any  # the first eight bytes of each digest, in order
    numbers: Any  # of the segment, among the summaries
    places: Any
    path: str = ""


class Index:
    def __init__(
        self,
        folder: str,
        variants: Collection[str],
        read: Callable[[list[str]], Iterator[tuple[str, Summary, Any]]],
    ) -> None:
        """`read` gives the summary and the digests for those of some variants that it can."""
        self._folder, self._tables = folder, []
        self.summaries: dict[str, Summary] = {}
        for table in sorted(_saved_tables(folder), key=lambda table: -len(table.highs)):
            if new := (table.summaries.keys() & variants) - self.summaries.keys():
                self.summaries |= {variant: table.summaries[variant] for variant in new}
                self._tables.append(table)
            else:
                _discard(table)
        loose, units = [], 0
        for variant, summary, digests in read([v for v in variants if v not in self.summaries]):
            self.summaries[variant] = summary = summary | {"units": len(digests)}
            places = np.argsort(digests["high"]).astype("<u4")
            loose.append(Table({variant: summary}, digests["high"][places], places * 0, places))
            if (units := units + len(digests)) > _AT_ONCE:
                self._add(loose)
                loose, units = [], 0
        if loose:
            self._add(loose)
        # A merge that was killed leaves both its segment and those that it stands for.
        self.absorbed = {v for summary in self.summaries.values() for v in summary["absorbs"]}
        self.views = sorted({view for found in self.live().values() for view in found["views"]})
        # A memoryview gives single numbers several times as fast as an array does.
        self._readable: list[Any] = [
            (table.highs, list(table.summaries), *(column.data for column in table[1:4]))
            for table in self._tables
        ]

    def _add(self, tables: list[Table]) -> None:
        units = sum(len(table.highs) for table in tables)
        if len(tables) < _FEWEST_SEGMENTS and units < _FEWEST_UNITS:
            self._tables.append(_Merge(tables, self.summaries).in_memory())
            return
        while self._tables and len(self._tables[-1].highs) <= 2 * units:
            tables.append(self._tables.pop())
            units += len(tables[-1].highs)
        merge = _Merge(tables, self.summaries)
        try:
            self._tables.append(merge.saved(self._folder))
        except OSError:  # a store that cannot be written is still read
            self._tables.append(merge.in_memory())
        else:
            for table in tables:
                _discard(table)

    def live(self) -> dict[str, Summary]:
        return {v: summary for v, summary in self.summaries.items() if v not in self.absorbed}

    def matches(self, digests: Any) -> Iterator[tuple[int, str, int]]:
        """Each place among the digests, variant and place in that segment that may agree."""
        wanted = digests["high"]
        for array, variants, highs, numbers, places in self._readable:
            size = len(highs)
            pairs = zip(wanted.tolist(), array.searchsorted(wanted).tolist(), strict=True)
            for position, (high, at) in enumerate(pairs):
                while at < size and highs[at] == high:
                    yield position, variants[numbers[at]], places[at]
                    at += 1


class _Merge:
    """Several tables as one, without the segments that have gone."""

    def __init__(self, tables: list[Table], alive: Collection[str]) -> None:
        self._tables, self._renumbered = tables, []
        self.summaries: dict[str, Summary] = {}
        for table in tables:
            numbers = []
            for variant, summary in table.summaries.items():
                is_new = variant in alive and variant not in self.summaries
                numbers.append(len(self.summaries) if is_new else -1)
                if is_new:
                    self.summaries[variant] = summary
            self._renumbered.append(np.array(numbers, "<i4"))

    def _pieces(self) -> Iterator[list[Any]]:
        """The three columns, a range of digests at a time, so that a merge takes little memory."""
        count = 1 + sum(len(table.highs) for table in self._tables) // _AT_ONCE
        edges = np.array([(n << 64) // count for n in range(count)], "<u8")
        bounds = [[*table.highs.searchsorted(edges), None] for table in self._tables]
        for n in range(count):
            parts = []
            for table, renumbered, own in zip(self._tables, self._renumbered, bounds, strict=True):
                highs, numbers, places = (column[own[n] : own[n + 1]] for column in table[1:4])
                kept = (numbers := renumbered[numbers]) >= 0
                parts.append((highs[kept], numbers[kept].astype("<u4"), places[kept]))
            columns = list(map(np.concatenate, zip(*parts, strict=True)))
            order = np.argsort(columns[0])
            yield [column[order] for column in columns]

    def in_memory(self) -> Table:
        highs, numbers, places = map(np.concatenate, zip(*self._pieces(), strict=True))
        return Table(self.summaries, highs, numbers, places)

    def saved(self, folder: str) -> Table:
        """Raises OSError."""
        text = json.dumps(self.summaries).encode()
        text += b" " * (-len(text) % 8)
        count = sum(summary["units"] for summary in self.summaries.values())
        ends = [16 + len(text) + width * count for width in (0, 8, 12)]  # of each column so far
        os.makedirs(folder, exist_ok=True)
        path = os.path.join(folder, f"{secrets.token_hex(16)}.index")
        with open(path, "x+b") as file:
            file.write(np.array([len(text), count], "<u8").tobytes() + text)
            for piece in self._pieces():
                for n, column in enumerate(piece):
                    file.seek(ends[n])
                    ends[n] += file.write(column.data)
            file.seek(0)
            file.write(hashlib.file_digest(file, xxh3_128).digest())
        return _load(path)


def _load(path: str) -> Table:
    """Raises OSError or ValueError."""
    with open(path, "rb") as file:
        data: bytes | mmap.mmap
        if os.name == "nt":  # where a mapped file could not be removed
            data = file.read()
        else:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if xxh3_128(memoryview(data)[:-16]).digest() != data[-16:]:
        raise ValueError("it is unfinished or damaged")
    length, count = np.frombuffer(data, "<u8", 2).tolist()
    start = 16 + length
    highs = np.frombuffer(data, "<u8", count, start)
    numbers, places = np.frombuffer(data, "<u4", 2 * count, start + 8 * count).reshape(2, count)
    return Table(json.loads(data[16:start]), highs, numbers, places, path)


def _saved_tables(folder: str) -> Iterator[Table]:
    for name in glob.glob("*.index", root_dir=folder):
        with contextlib.suppress(OSError, ValueError):
            yield _load(os.path.join(folder, name))


def _discard(table: Table) -> None:
    with contextlib.suppress(OSError):
        os.remove(table.path)
