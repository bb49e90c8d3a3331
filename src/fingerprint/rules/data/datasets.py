"""Hugging Face datasets: rows, features and format, never `_fingerprint` or a path."""

from __future__ import annotations

import functools
import operator
import os
from collections.abc import Callable, Iterable
from typing import Any

import datasets
import pyarrow as pa

from ...bytecode.usage import Paths
from ...hashing import kinds
from ...hashing.node import Node, attributes, labelled
from ...hashing.pins import has_stand_in
from ...hashing.registry import rule, users_rule
from ...hashing.stream import BLOCK, Stream
from ...hashing.walk import Scope
from ...tables import ById
from .. import index
from ..code.attributes import view
from ..code.patches import patches_on_data
from ..files import CONTENT, file_digest
from ..instances import with_attributes
from ..reading import reader, required, state_of
from . import mapped
from .arrow import column_node, columns_node
from .arrow_selections import take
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
# Properties of a dataset that show a field of its `info`.
_SHOWN = (
    "builder_name citation config_name dataset_size description download_checksums download_size "
    "homepage license size_in_bytes supervised_keys version".split()
)
_PLACE = {
    "_fingerprint": reader("_fingerprint"),
    "cache_files": lambda dataset: dataset.cache_files,
}
_ORIGIN = {
    "split": lambda dataset: str(dataset.split),
    "info": lambda dataset: [str(getattr(dataset.info, name)) for name in _DESCRIPTION],
}
UNREAD_ROWS = "the rows of a dataset of which code reads only the schema"
_SCHEMA = ("features", "column_names", "num_columns")  # each gives a new value, made from the table
MEDIA = pa.struct({"bytes": pa.binary(), "path": pa.string()})

# Tables mapped from files cannot change unless the files do, so each is read once.
_known: ById[tuple[list[index.Signature], list[bytes]]] = ById()
_DIGEST_SIZE = 16


@rule(datasets.Dataset)
def dataset(value: Any, scope: Scope) -> Node:
    state = state_of(value)
    data, indices, info, format_type, format_columns = (required(state, name) for name in _READ)
    schema = data.table.schema
    remember = CONTENT in scope.revealed
    if indices is None:
        digests = column_digests(data, remember)
    else:
        digests = _selection_digests(data, indices, remember)
    columns = map(column_node, schema.types, digests)
    rest = {k: v for k, v in state.items() if k not in (*_READ, *_VOLATILE)}
    parts = {
        ".num_rows": value.num_rows,
        "": columns_node(schema.names, columns),
        ".features": info.features.to_dict(),
        ".format": [format_type, schema.names if format_columns is None else list(format_columns)],
        **attributes(rest),
    }
    if media := [n for n, kind in enumerate(schema.types) if str(MEDIA) in str(kind)]:
        table = data.table.select(media)
        pieces = [table] if indices is None else take(table, indices.table.column(0))
        parts["media files"] = _media(pieces, len(media), remember)
    if type(value) is not datasets.Dataset:
        parts["class"] = type(value)
    public = frozenset({".features", ".format"})
    hides = _PLACE | shown_info(info)
    return labelled(kinds.DATASET, parts, name="dataset", public=public, hides=hides)


@view.register(datasets.Dataset)
def dataset_view(value: Any, detail: tuple[Paths, bool], scope: Scope) -> Any:
    """With `UNREAD_ROWS` ignored, `rows.features` stays the same as rows are added."""
    only_schema = all(path and path[0] in _SCHEMA for path in detail[0])
    is_plain = type(value) is datasets.Dataset and users_rule(type(value)) is None
    if UNREAD_ROWS in scope.ignored and only_schema and is_plain:
        if not (has_stand_in(value) or has_stand_in(type(value)) or patches_on_data(type(value))):
            parts = {".features": value.features.to_dict(), ".column_names": value.column_names}
            return labelled(kinds.VIEW, parts, name="dataset")
    return view.dispatch(object)(value, detail, scope)


def shown_info(info: Any) -> dict[str, Any]:
    """What counts only if code reads it. A field that is not set has nothing to add."""
    unset = datasets.DatasetInfo()
    names = [name for name in _SHOWN if repr(getattr(info, name)) != repr(getattr(unset, name))]
    return _ORIGIN | {name: operator.attrgetter(name) for name in names}


@rule(datasets.DatasetDict)
def dataset_dict(value: Any, scope: Scope) -> Any:
    splits = {str(name): split for name, split in value.items()}
    node = labelled("dataset dict", splits, keyed=True, public=frozenset(splits))
    return with_attributes(value, datasets.DatasetDict, node)


def column_digests(data: Any, remember: bool = False) -> list[bytes]:
    """The digest of each column of a `datasets.table.Table`.

    With `remember`, they are kept for other processes that map the same files.
    """

    def read() -> list[bytes]:
        return [digest_chunks(column.iterchunks(), column.type) for column in data.table.columns]

    if known := known_digests(data):
        return known
    files = mapped.files(data)
    if not files:
        return read()
    signatures = list(map(index.file_signature, files))
    lasting = all(map(index.settled, files))
    digests = _indexed("columns", [data], read) if remember else read()
    if lasting:
        _known.set(data.table, (signatures, digests))
    return digests


def known_digests(data: Any) -> list[bytes] | None:
    known = _known.get(data.table)
    is_current = known and known[0] == list(map(index.file_signature, mapped.files(data)))
    return known[1] if known and is_current else None


def remember_digests(data: Any, digests: list[bytes]) -> None:
    """For a table whose memory nothing writes to."""
    _known.set(data.table, (list(map(index.file_signature, mapped.files(data))), digests))


def _selection_digests(data: Any, indices: Any, remember: bool) -> list[bytes]:
    """Digests of the selected rows, as if they had been written out."""
    chosen = indices.table.column(0)

    def read() -> list[bytes]:
        columns = [Column(kind) for kind in data.table.schema.types]
        for rows in take(data.table, chosen):
            for column, values in zip(columns, rows.columns, strict=True):
                for chunk in values.chunks:
                    column.write(chunk)
        return [column.digest() for column in columns]

    if not remember or not mapped.blocks(data):
        return read()
    if mapped.blocks(indices):
        return _indexed("selection", [data, indices], read)
    which = digest_chunks(chosen.iterchunks(), chosen.type).hex()
    return _indexed(f"selection {chosen.type} {which}", [data], read)


def _indexed(what: str, tables: list[Any], read: Callable[[], list[bytes]]) -> list[bytes]:
    """`read()`, by way of the index if the tables are large views of their files."""
    blocks = [block for table in tables for block in mapped.blocks(table)]
    paths = [block.path for block in blocks]
    try:
        large = sum(map(os.path.getsize, paths)) >= BLOCK
    except OSError:
        large = False
    if not large or not mapped.are_current(blocks):
        return read()
    tag = repr([what, *map(mapped.recipe, tables)])
    joined = index.remembered(tag, paths, lambda: b"".join(read()))
    return [joined[n : n + _DIGEST_SIZE] for n in range(0, len(joined), _DIGEST_SIZE)]


def _media(pieces: Iterable[Any], columns: int, remember: bool) -> Node:
    """The content of images and sounds that rows name and do not hold."""
    streams = [Stream() for _ in range(columns)]
    digest_of = media_reader(remember)
    for piece in pieces:
        for stream, column in zip(streams, piece.columns, strict=True):
            for path in (path for chunk in column.chunks for path in _media_paths(chunk)):
                stream.write(digest_of(path))
    return Node(kinds.FILE, data=tuple(stream.digest() for stream in streams))


def media_reader(remember: bool) -> Callable[[str], bytes]:
    """Gives the digest of the file behind a path in a row, or nothing if it is not here."""

    @functools.lru_cache(maxsize=1024)  # many rows may name one archive
    def read(file: str) -> bytes:
        return file_digest(file, remember) if os.path.isfile(file) else b""

    return lambda path: read(path.rpartition("::")[2])  # the archive in "zip://a.png::all.zip"


def _media_paths(array: Any) -> list[str]:
    if array.type == MEDIA:
        content, paths = array.flatten()
        return list(paths.filter(content.is_null()).drop_null().to_pylist())
    if str(MEDIA) not in str(array.type):
        return []
    inner = array.flatten() if pa.types.is_struct(array.type) else [array.flatten()]
    return [path for child in inner for path in _media_paths(child)]
