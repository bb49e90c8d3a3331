"""Segments: entries that hold the outputs of many units, as variants of the step's own key.

The pickled value has the units' digests and the inputs that each read. The one Arrow file has
their outputs, and is fetched and opened only if a unit is wanted.
"""

from __future__ import annotations

import dataclasses
import functools
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from ..calls import inputs
from ..report import warn
from ..store import contents, rows
from ..store.entry import DamagedError, Header
from ..store.layout import Address
from ..store.stores import Store, open_store
from .digests import DIGEST, Finder

SECONDS = 5.0  # of work in a segment, which is what a killed process loses
_LARGEST = 128 << 20

Span = tuple[int, int]  # which of a run's records of inputs a unit depends on


class Draft:
    """Finished units that are in no segment yet."""

    def __init__(self) -> None:
        self.units: list[int] = []
        self.outputs: list[bytes] = []
        self.spans: list[int] = []  # two numbers for each unit
        self.begun = time.monotonic()
        self.seconds = 0.0  # of work
        self._size = 0

    def add(self, units: list[int], outputs: list[bytes], span: Span) -> None:
        # Outputs come first, so that Ctrl-C in between leaves no unit without its own.
        self.outputs += outputs
        self.spans += span * len(units)
        self.units += units
        self._size += len(outputs[0]) * len(outputs)

    def add_one(self, unit: int, output: bytes, span: Span) -> None:
        self.outputs.append(output)
        self.spans += span
        self.units.append(unit)
        self._size += len(output)

    def keep_only(self, count: int) -> None:
        del self.units[count:], self.outputs[count:], self.spans[2 * count :]

    def is_due(self) -> bool:
        return self._size > _LARGEST or time.monotonic() - self.begun > SECONDS


class Stored:
    """Where the output of each unit lies."""

    def __init__(self, count: int) -> None:
        self.files: list[str] = []
        self.file_of = np.full(count, -1, np.int32)
        self.place_of = np.zeros(count, np.int32)
        self.unstored: dict[int, bytes] = {}  # what an executor computed and the store cannot take
        self.seconds = 0.0  # that it took to compute them

    def note(self, path: str, units: Any, places: Any) -> None:
        self.file_of[units], self.place_of[units] = len(self.files), places
        self.files.append(path)


@dataclasses.dataclass
class Segments:
    """Those of one function with its options, whatever the dataset. Workers get a copy."""

    location: str | None
    key: Address
    function: str
    whole: str  # the key of the step that is running
    work: str

    @property
    def store(self) -> Store:
        return open_store(self.location)

    @functools.cached_property
    def listed(self) -> dict[Address, Header]:
        """As they were before this run, newest first."""
        headers = self.store.headers(self.store.variants(self.key))
        found = [item for item in headers.items() if "segment" in item[1]]
        return dict(sorted(found, key=lambda item: item[1]["created"], reverse=True))

    def look_up(self, digests: Any, waivers: Iterable[str]) -> tuple[Stored, list[inputs.Record]]:
        """The units that are stored and whose inputs are unchanged, and those inputs."""
        stored = Stored(len(digests))
        used: dict[str, inputs.Record] = {}
        finder = Finder(digests) if self.listed and len(digests) else None
        changed: dict[str, bool] = {}
        missing = len(digests)
        for address, header in self.listed.items():
            value = self.store.peek(address) if finder and missing else None
            if finder is None or value is None:
                continue
            units = finder.find(np.frombuffer(value["units"], DIGEST))
            places = np.flatnonzero((units >= 0) & (stored.file_of[units] < 0))
            records = {}
            if value["inputs"]:
                spans = np.frombuffer(value["spans"], "<u4").reshape(-1, 2)[places]
                stale = np.zeros(len(value["inputs"]) + 1, np.int64)
                for n in _within(spans, len(stale)):
                    name = inputs.identity(record := value["inputs"][n])
                    if name not in changed:
                        changed[name] = bool(inputs.changes(record, waivers, first=True))
                    stale[n + 1] = changed[name]
                stale = np.cumsum(stale)
                fresh = stale[spans[:, 0]] == stale[spans[:, 1]]
                places = places[fresh]
                records = {n: value["inputs"][n] for n in _within(spans[fresh], len(stale))}
            if len(places) and (path := self._open(address)):
                stored.note(path, units[places], places)
                stored.seconds += header["seconds"] * len(places) / len(units)
                missing -= len(places)
                used |= {inputs.identity(record): record for record in records.values()}
        return stored, list(used.values())

    def _open(self, address: Address) -> str | None:
        """The checked file of a segment's outputs."""
        store = self.store
        try:
            try:
                header, _ = contents.load(store.local, address)
            except (FileNotFoundError, DamagedError):
                if not store.fetch(address, self.work):
                    raise
                header, _ = contents.load(store.local, address)
        except OSError:  # pruned meanwhile
            return None
        except DamagedError as error:
            warn(f"ignoring {store.local.path(address.entry)}: {error}; computing it again")
            return None
        store.local.touch(address, header)
        store.share(address)
        return contents.paths(store.local, address, header)[0]

    def publish(self, draft: Draft, digests: Any, records: list[inputs.Record]) -> str:
        """Store the units of a draft, and return the file of their outputs. Raises OSError."""
        units, outputs = draft.units, draft.outputs[: len(draft.units)]
        bounds = np.array(draft.spans[: 2 * len(units)] if records else [0, 0]).reshape(-1, 2)
        first, last = bounds[:, 0].min(), bounds[:, 1].max()
        value = {
            "units": digests[units].tobytes(),
            "inputs": records[first:last],
            "spans": (bounds - first).astype("<u4").tobytes() if last > first else b"",
        }
        identities = [inputs.identity(record) for record in value["inputs"]]
        address = self.key.varied(xxh3_128_hexdigest(value["units"] + value["spans"]), identities)
        widths = set(map(len, outputs))  # one, for a filter, which then needs no offsets
        kind = pa.binary(widths.pop()) if len(widths) == 1 else pa.large_binary()
        file = rows.write(pa.table({"output": pa.array(outputs, kind)}).to_reader(), self.work)
        fields = {
            "function": self.function,
            "seconds": draft.seconds,
            "segment": {"units": len(units), "whole": self.whole},
        }
        local = self.store.local
        header = contents.save(local, address, self.work, value, fields, files=[file])
        self.store.share(address, replace=True)
        return contents.paths(local, address, header)[0]

    def drop_replaced(self, digests: Any) -> None:
        """After a refresh, remove the earlier segments that hold no other units than these."""
        finder, store = Finder(digests), self.store
        now = store.headers(self.listed)
        for address, header in self.listed.items():
            value = store.peek(address) if now.get(address) == header else None
            if value and (finder.find(np.frombuffer(value["units"], DIGEST)) >= 0).all():
                store.withdraw(address)


def open_outputs(path: str) -> Any:
    with pa.memory_map(path) as file:
        return pa.ipc.open_stream(file).read_next_batch().column(0)


def _within(spans: Any, size: int) -> list[int]:
    """The numbers that lie in any of the spans."""
    depth = np.bincount(spans[:, 0], minlength=size) - np.bincount(spans[:, 1], minlength=size)
    return list(np.flatnonzero(np.cumsum(depth)).tolist())
