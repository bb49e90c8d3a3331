"""A dataset in a store: Arrow files that come back memory-mapped."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable
from typing import Any

import pyarrow as pa
from datasets import Dataset, DatasetInfo, NamedSplit
from datasets.table import InMemoryTable, MemoryMappedTable, concat_tables
from datasets.utils.py_utils import asdict

from ..hashing.graph import build
from ..rules.data.datasets import column_digests, remember_digests

_BATCH = 1000


def save(dataset: Any, work: str, attach: Callable[[str], str]) -> dict[str, Any]:
    """Put a dataset's rows in files under `work`, and describe the rest of it.

    `attach` takes a file over and returns its name in the entry.
    """
    if dataset.list_indexes():
        raise TypeError("a dataset with a search index cannot be stored")
    paths = _written_here(dataset, work) or [_write(dataset, work)]
    digests = column_digests(concat_tables([MemoryMappedTable.from_file(path) for path in paths]))
    return {
        "files": [attach(path) for path in paths],
        "digests": digests,
        # As plain data, which outlives the library's classes.
        "info": asdict(dataset.info),
        "split": dataset.split and str(dataset.split),
        "named split": isinstance(dataset.split, NamedSplit),
        "format": dataset.format | {"columns": dataset._format_columns},
    }


def load(folder: str, key: str, saved: dict[str, Any]) -> Any:
    tables = [MemoryMappedTable.from_file(os.path.join(folder, name)) for name in saved["files"]]
    info = DatasetInfo.from_dict(saved["info"])
    split = NamedSplit(saved["split"]) if saved["named split"] else saved["split"]
    dataset = Dataset(concat_tables(tables), info, split, fingerprint=key)
    settings = dict(saved["format"])
    dataset.set_format(**settings.pop("format_kwargs"), **settings)
    # The library names its own cache files after this, so it must follow the rows.
    dataset._fingerprint = build([key, saved["digests"], saved["files"]]).key
    if dataset.data.schema.types == tables[0].schema.types:
        remember_digests(dataset.data, saved["digests"])
    return dataset


def detached(dataset: Any, copy: bool = False) -> Any:
    """The same rows, no longer tied to files that may go away. They stay mapped unless `copy`."""
    table = dataset.data.table
    if copy:
        table = pa.concat_tables(
            InMemoryTable.from_file(f["filename"]).table for f in dataset.cache_files
        )
    dataset._data = InMemoryTable(table)
    return dataset


def _written_here(dataset: Any, work: str) -> list[str]:
    """The dataset's own files, if it was just written into the store and is all that they hold."""
    paths = [file["filename"] for file in dataset.cache_files]
    inside = all(path.startswith(os.path.join(work, "")) for path in paths)
    return paths if inside and dataset._indices is None else []


def _write(dataset: Any, work: str) -> str:
    path = os.path.join(work, f"{secrets.token_hex(8)}.arrow")
    rows = Dataset(dataset.data, indices_table=dataset._indices, fingerprint="unused")
    with pa.OSFile(path, "wb") as file, pa.ipc.new_stream(file, rows.data.schema) as writer:
        for batch in rows.with_format("arrow").iter(_BATCH):
            writer.write_table(batch.combine_chunks())
    return path
