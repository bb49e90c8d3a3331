"""Segments: entries that hold the outputs of many units. docs/formats.md describes them."""

from __future__ import annotations

import bisect
import collections
import contextlib
import io
import itertools
import mmap
import pickle
import time
import weakref
from collections.abc import Iterable
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..inputs import unwatched
from ..store.entry import Header, Writer, check_body
from ..store.layout import Address
from .parts import DIGEST, Part

FORMAT = 3
_START = len(b"fingerprint entry 2\n")
_PARTS, _DIGESTS, _ENDS, _OUTPUTS = 1, 2, 3, 4  # its sections. It has no snapshot
# Each map holds a file open, and macOS allows a process 256.
_MOST_MAPPED = 100
_mapped: collections.deque[weakref.ref[Segment]] = collections.deque()


class Content(NamedTuple):
    parts: list[Part]
    digests: bytes
    outputs: list[bytes]
    views: set[str]
    rows: int


def write(
    address: Address, content: Content, function: str, absorbs: Iterable[str], file: BinaryIO
) -> Header:
    """`absorbs` are the variants of the segments that this one stands for."""
    parts, digests, outputs, views, rows = content
    ends = np.fromiter(itertools.chain([0], map(len, outputs)), "<u8").cumsum()
    writer = Writer(file, address)
    for section in (b"", pickle.dumps(list(map(vars, parts)), 5), digests, ends.tobytes()):
        writer.write(section)
        writer.end_section()
    writer.write(b"".join(outputs))
    writer.end_section()
    summary = {"units": len(outputs), "rows": rows, "views": sorted(views)}
    fields = header_fields(summary | {"absorbs": sorted(absorbs)})
    seconds = float(sum(part.seconds for part in parts))
    return writer.finish(fields | {"function": function, "seconds": seconds})


def header_fields(about: Header) -> Header:
    return {
        "parts": {},
        "files": {},
        "created": time.time(),
        "segment": {"format": FORMAT, **about},
    }


def read_digests(file: BinaryIO, header: Header) -> Any:
    """Those of a file that is at its first section. They are a hint, until it has been checked."""
    sizes = header["sections"]
    file.seek(sum(sizes[:_DIGESTS]), io.SEEK_CUR)
    return np.frombuffer(file.read(sizes[_DIGESTS]), DIGEST)


class Segment:
    """One that has been checked. Its file is mapped while it is among those that were used last."""

    def __init__(self, header: Header, source: str | bytes) -> None:
        """`source` is its path or its bytes."""
        self.header, self._source = header, source
        self._bounds = list(itertools.accumulate(header["sections"], initial=_START))
        self._data: Any = None
        pickled = self._map()[self._bounds[_PARTS] : self._bounds[_PARTS + 1]]
        self.parts = [Part(**fields) for fields in pickle.loads(pickled)]
        self.firsts = list(itertools.accumulate((part.count for part in self.parts), initial=0))
        # Most have nothing to check or repeat for any unit.
        self.is_plain = all(
            p.is_free and not (p.shared or p.inputs or p.effects or p.lacks_additions)
            for p in self.parts
        )

    @classmethod
    def open(cls, path: str, address: Address) -> Segment:
        """Raises OSError or DamagedError."""
        with open(path, "rb") as file:
            return cls(check_body(file, address), path)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_data": None, "_ends": None}

    def _map(self) -> Any:
        data: Any = self._source
        if type(data) is str:
            with unwatched(), open(data, "rb") as file:
                data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            _mapped.append(weakref.ref(self))
            with contextlib.suppress(IndexError):  # another thread has made room
                while len(_mapped) > _MOST_MAPPED:
                    if oldest := _mapped.popleft()():
                        oldest.unmap()
        self._ends: Any = memoryview(data)[self._bounds[_ENDS] : self._bounds[_OUTPUTS]].cast("Q")
        self._data = data
        return data

    def unmap(self) -> None:
        self._data = self._ends = None

    def digest(self, place: int) -> bytes:
        start = self._bounds[_DIGESTS] + place * DIGEST.itemsize
        found: bytes = (self._data or self._map())[start : start + DIGEST.itemsize]
        return found

    def output(self, place: int) -> bytes:
        """Raises OSError if the file has to be mapped again, and has gone."""
        data = self._data or self._map()
        ends, start = self._ends, self._bounds[_OUTPUTS]
        found: bytes = data[start + ends[place] : start + ends[place + 1]]
        return found

    def locate(self, place: int) -> tuple[Part, int]:
        """A unit's part, and its place in that."""
        number = bisect.bisect_right(self.firsts, place) - 1
        return self.parts[number], place - self.firsts[number]

    def content(self) -> Content:
        summary = self.header["segment"]
        digests = (self._data or self._map())[self._bounds[_DIGESTS] : self._bounds[_ENDS]]
        outputs = list(map(self.output, range(summary["units"])))
        return Content(self.parts, digests, outputs, set(summary["views"]), summary["rows"])


def joined(contents: list[Content]) -> Content:
    return Content(
        [part for content in contents for part in content.parts],
        b"".join(content.digests for content in contents),
        [output for content in contents for output in content.outputs],
        {view for content in contents for view in content.views},
        sum(content.rows for content in contents),
    )
