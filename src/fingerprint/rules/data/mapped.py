"""Which files a table of Hugging Face datasets is mapped from, so that it is read only once."""

from __future__ import annotations

import bisect
import os
from typing import Any

from datasets.table import ConcatenationTable, MemoryMappedTable

from ..index import status_of

METADATA = "replace_schema_metadata"
# Any other step that the library replays, such as set_column, may have brought in memory.
_VIEWS = frozenset({"slice", "drop", "select", "rename_columns", METADATA})


def layout(data: Any) -> list[list[Any]]:
    """A table's blocks: rows of blocks that lie side by side."""
    return data.blocks if isinstance(data, ConcatenationTable) else [[data]]


def blocks(data: Any) -> list[Any]:
    """The mapped blocks of a table. Empty unless it is nothing but views of files."""
    found = [block for row in layout(data) for block in row]
    for block in found:
        if not isinstance(block, MemoryMappedTable):
            return []
        if any(step[0] not in _VIEWS for step in block.replays):
            return []
    return found


def files(data: Any) -> list[os.stat_result]:
    try:
        return [status_of(block.path) for block in blocks(data)]
    except OSError:
        return []


def recipe(data: Any) -> str:
    """How a table is made from the files of its blocks."""
    steps = [
        [[step for step in block.replays if step[0] != METADATA] for block in row]
        for row in layout(data)
    ]
    return repr((steps, data.table.num_rows, data.table.schema.names, data.table.schema.types))


def are_current(mapped: list[Any]) -> bool:
    """Whether blocks are mapped from the files that their paths name now.

    A mapping outlives a file that is replaced. Only Linux says which file lies behind an address.
    """
    try:
        with open("/proc/self/maps", "rb") as maps:
            text = maps.read()
    except OSError:
        return False
    for block in mapped:
        bounds = _bounds(text, os.fsencode(os.path.realpath(block.path)))
        for column in block.table.columns:
            buffers = column.chunk(0).buffers() if column.num_chunks else []
            addresses = [buffer.address for buffer in buffers if buffer and buffer.size]
            if not addresses and column.null_count < len(column):
                return False
            if not all(bisect.bisect_right(bounds, address) % 2 for address in addresses):
                return False
    return True


def _bounds(maps: bytes, path: bytes) -> list[int]:
    """Where each mapping of a file starts and ends, in order."""
    bounds = []
    for before in maps.split(b" " + path + b"\n")[:-1]:
        addresses = before[before.rfind(b"\n") + 1 :].partition(b" ")[0]
        bounds += [int(address, 16) for address in addresses.split(b"-")]
    return bounds
