"""Hugging Face datasets: rows, features and format, never `_fingerprint` or a path."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
from datasets.table import ConcatenationTable, MemoryMappedTable

from ...hashing import kinds
from ...hashing.node import Node, attributes, labelled
from ...hashing.registry import rule
from ...hashing.stream import WINDOW, Stream
from ...hashing.walk import Scope
from ..files import CONTENT, file_digest, file_signature, settled
from ..instances import with_attributes
from ..reading import reader, required, state_of
from .arrow import column_node, columns_node
from .arrow_values import Column, digest_chunks

_READ = ("_data", "_indices", "_info", "_format_type", "_format_columns")
_VOLATILE = ("_fingerprint", "_split")
_DESCRIPTION = (
    "description",
    "citation",
    "homepage",
    "license",
    "dataset_name",
    "config_name",
    "version",
)
_HIDDEN = {
    "_fingerprint": reader("_fingerprint"),
    "cache_files": lambda dataset: dataset.cache_files,
    "split": lambda dataset: str(dataset.split),
    "info": lambda dataset: [str(getattr(dataset.info, name)) for name in _DESCRIPTION],
}
_MEDIA = pa.struct({"bytes": pa.binary(), "path": pa.string()})

# Tables mapped from files cannot change unless the files do, so each is read once.
_mapped: dict[int, tuple[Any, Any, list[bytes]]] = {}


@rule(datasets.Dataset)
def dataset(value: Any, scope: Scope) -> Node:
    state = state_of(value)
    data, indices, info, format_type, format_columns = (required(state, name) for name in _READ)
    schema = data.table.schema
    digests = column_digests(data) if indices is None else _selected(data.table, indices.table)
    columns = map(column_node, schema.types, digests)
    rest = {k: v for k, v in state.items() if k not in (*_READ, *_VOLATILE)}
    parts = {
        ".num_rows": value.num_rows,
        "": columns_node(schema.names, columns),
        ".features": info.features.to_dict(),
        ".format": [format_type, schema.names if format_columns is None else list(format_columns)],
        **attributes(rest),
    }
    if media := [n for n, kind in enumerate(schema.types) if str(_MEDIA) in str(kind)]:
        table = data.table.select(media)
        pieces = [table] if indices is None else _take(table, indices.table.column(0))
        parts["media files"] = _media(pieces, len(media), CONTENT in scope.revealed)
    if type(value) is not datasets.Dataset:
        parts["class"] = type(value)
    public = frozenset({".features", ".format"})
    return labelled(kinds.DATASET, parts, name="dataset", public=public, hides=_HIDDEN)


@rule(datasets.DatasetDict)
def dataset_dict(value: Any, scope: Scope) -> Any:
    splits = {str(name): split for name, split in value.items()}
    node = labelled("dataset dict", splits, keyed=True, public=frozenset(splits))
    return with_attributes(value, datasets.DatasetDict, node)


def column_digests(data: Any) -> list[bytes]:
    """The digest of each column of a `datasets.table.Table`."""
    known = _mapped.get(id(data.table))
    files = _files(data)
    if known and known[1] == list(map(file_signature, files)):
        return known[2]
    lasting = bool(files) and all(map(settled, files))
    digests = [digest_chunks(column.iterchunks(), column.type) for column in data.table.columns]
    if lasting:
        remember_digests(data, digests, files)
    return digests


def remember_digests(
    data: Any, digests: list[bytes], files: Sequence[os.stat_result] | None = None
) -> None:
    ident = id(data.table)
    watcher = weakref.ref(data.table, lambda _: _mapped.pop(ident, None))
    _mapped[ident] = watcher, list(map(file_signature, files or _files(data))), digests


def _files(data: Any) -> list[os.stat_result]:
    """The files behind a table. Empty unless all of it is mapped from files."""
    blocks = (
        [b for row in data.blocks for b in row] if isinstance(data, ConcatenationTable) else [data]
    )
    # A replayed step, such as set_column, may have brought in memory that can change.
    harmless = {"slice", "drop", "select", "rename_columns", "replace_schema_metadata"}
    for block in blocks:
        if not isinstance(block, MemoryMappedTable):
            return []
        if any(step[0] not in harmless for step in block.replays):
            return []
    try:
        return [os.stat(block.path) for block in blocks]
    except OSError:
        return []


def _selected(table: Any, indices: Any) -> list[bytes]:
    """Digests of the selected rows, as if they had been written out."""
    columns = [Column(kind) for kind in table.schema.types]
    for rows in _take(table, indices.column(0)):
        for column, values in zip(columns, rows.columns, strict=True):
            for chunk in values.chunks:
                column.write(chunk)
    return [column.digest() for column in columns]


def _take(table: Any, indices: Any) -> Iterator[Any]:
    """Rows a window at a time. `Table.take` would first join all the chunks in memory."""
    batches = [batch for batch in table.to_batches() if len(batch)]
    starts = np.cumsum([0, *map(len, batches)])
    step = max(1, 2 * WINDOW * len(table) // (table.nbytes + 1))
    for start in range(0, len(indices) if batches else 0, step):
        wanted = indices.slice(start, step).to_numpy().astype(np.int64)
        order = np.argsort(wanted, kind="stable")
        wanted = wanted[order]
        homes, cuts = np.unique(np.searchsorted(starts, wanted, "right") - 1, return_index=True)
        groups = zip(homes, np.split(wanted, cuts[1:]), strict=True)
        pieces = [batches[home].take(rows - starts[home]) for home, rows in groups]
        yield pa.Table.from_batches(pieces).take(np.argsort(order))


def _media(pieces: Iterable[Any], columns: int, remember: bool) -> Node:
    """The content of images and sounds that rows name and do not hold."""
    streams = [Stream() for _ in range(columns)]
    digests: dict[str, bytes] = {}
    for piece in pieces:
        for stream, column in zip(streams, piece.columns, strict=True):
            for path in (path for chunk in column.chunks for path in _media_paths(chunk)):
                file = path.rpartition("::")[2]  # the archive in "zip://a.png::all.zip"
                if file not in digests:
                    digests[file] = file_digest(file, remember) if os.path.isfile(file) else b""
                stream.write(digests[file])
    return Node(kinds.FILE, data=tuple(stream.digest() for stream in streams))


def _media_paths(array: Any) -> list[str]:
    if array.type == _MEDIA:
        content, paths = array.flatten()
        return list(paths.filter(content.is_null()).drop_null().to_pylist())
    if str(_MEDIA) not in str(array.type):
        return []
    inner = array.flatten() if pa.types.is_struct(array.type) else [array.flatten()]
    return [path for child in inner for path in _media_paths(child)]
