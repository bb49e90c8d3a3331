"""Segments: entries that hold the outputs of many units, as variants of the step's own key.

The pickled value has the units' digests and the inputs that each read. The one Arrow file has
their outputs, and is fetched and opened only if a unit is wanted.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
import pickle
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from .. import inputs
from ..pickling import datasets as rows
from ..report import warn
from ..store import contents
from ..store.entry import DamagedError, Header
from ..store.layout import Address
from ..store.stores import Store, open_store
from .digests import DIGEST, Finder

SECONDS = 5.0  # of work in a segment, which is what a killed process loses
_LARGEST = 128 << 20

# Which of a run's records a unit depends on: a range of those that units read for themselves, and a
# range of those that went into memos.
Span = tuple[int, int, int, int]


class Draft:
    """Finished units that are in no segment yet."""

    def __init__(self) -> None:
        self.units: list[int] = []
        self.outputs: list[bytes] = []
        self.spans: list[int] = []  # four numbers for each unit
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
        del self.units[count:], self.outputs[count:], self.spans[4 * count :]

    def is_due(self) -> bool:
        return self._size > _LARGEST or time.monotonic() - self.begun > SECONDS


class _Reliance(NamedTuple):
    """What the units that are taken from one segment depend on."""

    units: Any
    spans: Any  # for each unit, one or more ranges of `records`
    records: dict[int, inputs.Record]

    def on(self, numbers: Iterable[int]) -> Any:
        """For each unit, whether it depends on any of these records."""
        ordered = np.array(sorted(numbers), np.int64)
        before = np.searchsorted(ordered, self.spans)
        return (before[:, :, 0] != before[:, :, 1]).any(axis=1)


class Stored:
    """Where the output of each unit lies."""

    def __init__(self, count: int) -> None:
        self.files: list[str] = []
        self.file_of = np.full(count, -1, np.int32)
        self.place_of = np.zeros(count, np.int32)
        self.unstored: dict[int, bytes] = {}  # what an executor computed and the store cannot take
        self.seconds = 0.0  # that it took to compute them
        self.reliances_file: str | None = None

    @functools.cached_property
    def reliances(self) -> list[_Reliance]:
        """A worker reads them from a file, and only if its units write any."""
        if self.reliances_file is None:
            return []
        with inputs.unwatched(), open(self.reliances_file, "rb") as file:
            return list(pickle.load(file))

    def note(self, path: str, units: Any, places: Any) -> None:
        self.file_of[units], self.place_of[units] = len(self.files), places
        self.files.append(path)

    def records(self) -> list[inputs.Record]:
        found = (record for reliance in self.reliances for record in reliance.records.values())
        return list({inputs.identity(record): record for record in found}.values())

    def drop_overwritten(self, record: inputs.Record) -> None:
        """A computed unit has written files, which stored ones may have read or written too."""
        if "left" not in record or not self.reliances:
            return
        spoiled = collections.defaultdict(list)
        for segment, number in self._overwrites.by(record):
            spoiled[segment].append(number)
        for segment, numbers in spoiled.items():
            reliance = self.reliances[segment]
            self.file_of[reliance.units[reliance.on(numbers)]] = -1

    def drop_reliant(self) -> None:
        """A computed unit may have written anything."""
        while self.reliances:
            reliance = self.reliances.pop()
            self.file_of[reliance.units[reliance.on(reliance.records)]] = -1

    @functools.cached_property
    def _overwrites(self) -> inputs.Overwrites[tuple[int, int]]:
        return inputs.Overwrites(
            ((segment, number), record)
            for segment, reliance in enumerate(self.reliances)
            for number, record in reliance.records.items()
        )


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

    def look_up(self, digests: Any, waivers: Iterable[str]) -> Stored:
        """The units that are stored and whose inputs are unchanged."""
        stored = Stored(len(digests))
        if not self.listed or not len(digests):
            return stored
        finder, missing = Finder(digests), len(digests)
        changed: dict[str, bool] = {}

        def has_changed(record: inputs.Record) -> bool:
            name = inputs.identity(record)
            if name not in changed:
                changed[name] = bool(inputs.changes(record, waivers, first=True))
            return changed[name]

        for address, header in self.listed.items():
            value = self.store.peek(address) if missing else None
            if value is None:
                continue
            units = finder.find(np.frombuffer(value["units"], DIGEST))
            places = np.flatnonzero((units >= 0) & (stored.file_of[units] < 0))
            reliance = None
            if value["inputs"]:
                found = _reliance(value, units, places)
                stale = [n for n, record in found.records.items() if has_changed(record)]
                places = places[~found.on(stale)]
                reliance = _reliance(value, units, places)
            if len(places) and (path := self._open(address)):
                stored.note(path, units[places], places)
                stored.seconds += header["seconds"] * len(places) / len(units)
                missing -= len(places)
                if reliance:
                    stored.reliances.append(reliance)
        return stored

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

    def publish(
        self, draft: Draft, digests: Any, records: list[inputs.Record], carried: list[inputs.Record]
    ) -> str:
        """Store the units of a draft, and return the file of their outputs. Raises OSError."""
        units, outputs = draft.units, draft.outputs[: len(draft.units)]
        value = {"units": digests[units].tobytes(), "inputs": [], "spans": b""}
        if records or carried:
            value |= _inputs(np.array(draft.spans[: 4 * len(units)]), records, carried)
        identities = [inputs.identity(record) for record in value["inputs"]]
        content = value["units"] + value["spans"] + value.get("carried", b"")
        address = self.key.varied(xxh3_128_hexdigest(content), identities)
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


def _inputs(
    spans: Any, records: list[inputs.Record], carried: list[inputs.Record]
) -> dict[str, Any]:
    """The records that some units depend on, in one list, and each unit's ranges of that list."""
    spans = spans.reshape(-1, 2, 2)
    used: list[inputs.Record] = []
    ranges = {}
    for name, source, bounds in (
        ("spans", records, spans[:, 0]),
        ("carried", carried, spans[:, 1]),
    ):
        first, last = bounds[:, 0].min(), bounds[:, 1].max()
        ranges[name] = (bounds - first + len(used)).astype("<u4").tobytes()
        used += source[first:last]
    if not carried:
        del ranges["carried"]
    return {"inputs": used, **ranges} if used else {}


def _reliance(value: dict[str, Any], units: Any, places: Any) -> _Reliance:
    """That of the units at these places in a segment."""
    ranges = [np.frombuffer(value[name], "<u4") for name in ("spans", "carried") if name in value]
    spans = np.stack([bounds.reshape(-1, 2)[places] for bounds in ranges], axis=1)
    size = len(value["inputs"]) + 1
    opened = np.bincount(spans[:, :, 0].ravel(), minlength=size)
    closed = np.bincount(spans[:, :, 1].ravel(), minlength=size)
    covered = np.flatnonzero(np.cumsum(opened - closed)).tolist()
    return _Reliance(units[places], spans, {n: value["inputs"][n] for n in covered})
