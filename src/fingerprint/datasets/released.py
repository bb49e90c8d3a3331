"""The segments of release 0.2, which are copied into today's format when they are first wanted."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ..rows.archive import Archive
from ..rows.parts import Part
from ..rows.segments import Content
from ..store import contents
from ..store.entry import DamagedError, Header
from ..store.layout import Address


def take_in(archive: Archive, old: Address, view: str) -> None:
    """`old` is the key that 0.2 had for the archive's function."""
    store = archive.store
    marks = {address: f"{old.key}:{address.variant}" for address in store.variants(old)}
    new = [address for address, mark in marks.items() if mark not in archive.index.absorbed]
    for address, header in store.headers(new).items():
        with contextlib.suppress(OSError, DamagedError):  # its rows are then computed again
            if "segment" in header:
                archive.take_in(_content(archive, address, view), marks[address])
    if new:
        archive.look_again()


def _content(archive: Archive, address: Address, view: str) -> Content:
    local = archive.store.local
    try:
        header, value = contents.load(local, address)
    except (FileNotFoundError, DamagedError):
        if not archive.fetch(address):
            raise
        header, value = contents.load(local, address)
    with pa.memory_map(contents.paths(local, address, header)[0]) as file:
        outputs = pa.ipc.open_stream(file).read_all().column(0).to_pylist()
    return Content(list(_parts(header, value)), value["units"], outputs, {view}, len(outputs))


def _parts(header: Header, value: dict[str, Any]) -> Iterator[Part]:
    """One for each run of units that rest on the same memos."""
    records, total = value["inputs"], header["segment"]["units"]
    spans, carried = (
        np.frombuffer(value.get(name) or bytes(8 * total), "<u4").reshape(-1, 2).tolist()
        for name in ("spans", "carried")
    )
    for shared, run in itertools.groupby(zip(carried, spans, strict=True), lambda pair: pair[0]):
        own = [tuple(records[slice(*span)]) for _, span in run]
        yield Part(
            len(own),
            header["created"],
            header["seconds"] * len(own) / total,
            records[slice(*shared)],
            {place: found for place, found in enumerate(own) if found},
            lacks_additions=True,
        )
