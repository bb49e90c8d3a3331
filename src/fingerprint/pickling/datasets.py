"""A dataset in a store: Arrow files that come back memory-mapped."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa
from datasets import Dataset, DatasetInfo, NamedSplit
from datasets.table import ConcatenationTable, InMemoryTable, MemoryMappedTable, concat_tables
from datasets.utils.py_utils import asdict
from xxhash import xxh3_128_hexdigest

from ..rules.data import mapped
from ..rules.data.datasets import column_digests, known_digests, remember_digests
from ..tables import ById

_BATCH = 1000  # rows, as the library writes them
_CHUNK = 1 << 20  # bytes, for rows so narrow that a batch of them is a crumb
_CRUMB = 32 << 10
_MOST_CRUMBS = 64


class Slice(NamedTuple):
    """Rows that lie together in a file."""

    path: str
    start: int
    length: int


# Datasets whose rows are already in the store, in part, and where.
found_in: ById[list[Slice]] = ById()


def save(dataset: Any, work: str, attach: Callable[[str], str]) -> dict[str, Any]:
    """Put a dataset's rows in files under `work`, and describe the rest of it.

    `attach` takes a file over, or borrows it, and returns its name in the entry.
    """
    if dataset.list_indexes():
        raise TypeError("a dataset with a search index cannot be stored")
    runs = found_in.get(dataset)
    if runs:
        paths = [run.path for run in runs]
    else:
        paths = [] if _is_in_crumbs(dataset.data.table) else _written_here(dataset, work)
        paths = paths or [write(_batches(dataset), work)]
    slices = [[run.start, run.length] for run in runs or ()]
    data = _open(paths, slices)
    if data.num_rows != dataset.num_rows:
        raise OSError(f"{data.num_rows} of its {dataset.num_rows} rows were written")
    digests = column_digests(InMemoryTable(data.table))
    names = {path: attach(path) for path in dict.fromkeys(paths)}
    return {
        "files": [names[path] for path in paths],
        "digests": digests,
        # As plain data, which outlives the library's classes.
        "info": asdict(dataset.info),
        "split": dataset.split and str(dataset.split),
        "named split": isinstance(dataset.split, NamedSplit),
        "format": dataset.format | {"columns": dataset._format_columns},
    } | ({"slices": slices} if slices else {})


def load(folder: str, key: str, saved: dict[str, Any]) -> Any:
    data = _open([os.path.join(folder, name) for name in saved["files"]], saved.get("slices"))
    info = DatasetInfo.from_dict(saved["info"])
    split = NamedSplit(saved["split"]) if saved["named split"] else saved["split"]
    # The library would index all the chunks again, to give the table metadata that it has.
    dataset = Dataset(
        InMemoryTable(pa.Table.from_batches([], data.schema)), info, split, fingerprint=key
    )
    if dataset.data.schema.equals(data.schema, check_metadata=True):
        dataset._data = data
    else:
        dataset = Dataset(data, info, split, fingerprint=key)
    settings = dict(saved["format"])
    if any(settings.values()):
        dataset.set_format(**settings.pop("format_kwargs"), **settings)
    # The library names its own cache files after this, so it must follow the rows.
    facts = [key, saved["digests"], saved["files"], saved.get("slices")]
    dataset._fingerprint = xxh3_128_hexdigest(repr(facts).encode())
    if dataset.data.schema.types == data.schema.types:
        remember_digests(dataset.data, saved["digests"])
    return dataset


def detached(dataset: Any, copy: bool = False) -> Any:
    """The same rows, no longer tied to files that may go away. They stay mapped unless `copy`."""
    digests = known_digests(dataset.data)
    dataset._data = copied(dataset.data.table) if copy else InMemoryTable(dataset.data.table)
    if digests:
        remember_digests(dataset.data, digests)
    return dataset


def copied(table: Any) -> Any:
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table)
    return InMemoryTable(pa.ipc.open_stream(stream.getvalue()).read_all())


def is_writable(folder: str) -> bool:
    return os.access(folder, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


def write(reader: Any, work: str) -> str:
    """Write the batches of a `RecordBatchReader` to a new file."""
    path = os.path.join(work, f"{secrets.token_hex(8)}.arrow")
    with pa.OSFile(path, "wb") as file, pa.ipc.new_stream(file, reader.schema) as writer:
        for batch in reader:
            writer.write_batch(batch)
    return path


def _open(paths: list[str], slices: list[list[int]] | None) -> Any:
    files = {path: MemoryMappedTable.from_file(path) for path in set(paths)}
    tables = [files[path] for path in paths]
    if slices:
        tables = [table.slice(*bounds) for table, bounds in zip(tables, slices, strict=True)]
    return concat_tables(tables)


def _written_here(dataset: Any, work: str) -> list[str]:
    """The dataset's own files, if it was just written into the store and is all that they hold.

    A shard that the library returns as it was, or a column that it has cast, is in no such file.
    """
    data = dataset.data
    blocks = mapped.blocks(data)
    side_by_side = isinstance(data, ConcatenationTable) and len(blocks) > len(data.blocks)
    if dataset._indices is not None or side_by_side:
        return []
    for block in blocks:
        changed = any(step[0] != mapped.METADATA for step in block.replays)
        inside = block.path.startswith(os.path.join(work, ""))
        if changed or not inside or block.schema != data.schema:
            return []
    return [block.path for block in blocks]


def _is_in_crumbs(table: Any) -> bool:
    """Each chunk adds to the time of every hit, and small ones are quick to write again."""
    chunks = table.column(0).num_chunks if table.num_columns else 0
    return chunks > _MOST_CRUMBS and table.nbytes < chunks * _CRUMB


def _batches(dataset: Any) -> Any:
    rows = Dataset(dataset.data, indices_table=dataset._indices, fingerprint="unused")
    size = _BATCH
    if dataset._indices is None:
        size = max(size, _CHUNK * len(rows) // (rows.data.nbytes + 1))
    tables = rows.with_format("arrow").iter(size)
    batches = (batch for table in tables for batch in table.combine_chunks().to_batches())
    return pa.RecordBatchReader.from_batches(rows.data.schema, batches)
