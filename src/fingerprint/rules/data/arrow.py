"""Arrow arrays, tables and types."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import pyarrow as pa

from ...hashing import kinds
from ...hashing.errors import UnreadablePart
from ...hashing.node import Node, labelled
from ...hashing.registry import rule
from ...hashing.walk import Scope
from .arrow_values import digest_chunks

_PUBLIC = frozenset({".type", ""})


def column_node(kind: Any, digest: bytes) -> Node:
    return labelled(
        "column", {".type": type_value(kind), "": Node(kinds.VALUES, data=digest)}, public=_PUBLIC
    )


def read_column(chunks: Iterable[Any], kind: Any) -> Node:
    return column_node(kind, digest_chunks(chunks, kind))


def columns_node(names: Sequence[Any], columns: Iterable[Any]) -> Node:
    return Node("columns", columns, labels=list(names), keyed=True, public=frozenset(names))


@rule(pa.Array, pa.ChunkedArray)
def array(value: Any, scope: Scope) -> Node:
    chunks = value.iterchunks() if isinstance(value, pa.ChunkedArray) else [value]
    return read_column(chunks, value.type)


@rule(pa.Scalar)
def scalar(value: Any, scope: Scope) -> Node:
    return labelled("arrow scalar", {"": pa.repeat(value, 1)})


@rule(pa.Table, pa.RecordBatch)
def table(value: Any, scope: Scope) -> Node:
    schema = value.schema
    parts = {
        ".num_rows": value.num_rows,
        "": columns_node(schema.names, (array(column, scope) for column in value.columns)),
        "fields": [_field_settings(field) for field in schema],
        ".metadata": _metadata(schema.metadata),
    }
    return labelled(kinds.TABLE, parts, data=isinstance(value, pa.Table), name="table")


@rule(pa.Schema)
def schema(value: Any, scope: Scope) -> Node:
    return labelled("arrow schema", {"": list(value), ".metadata": _metadata(value.metadata)})


@rule(pa.Field)
def field(value: Any, scope: Scope) -> Node:
    return Node("arrow field", [value.name, type_value(value.type), _field_settings(value)])


@rule(pa.DataType)
def data_type(value: Any, scope: Scope) -> Node:
    return labelled("arrow type", {"": type_value(value)}, public=_PUBLIC)


@rule("pyarrow.Dataset", "pyarrow.RecordBatchReader", "pyarrow.NativeFile")
def lazy(value: Any, scope: Scope) -> NoReturn:
    raise UnreadablePart("its rows are not in memory; read them into a table, or use a File")


def type_value(kind: Any) -> Any:
    if isinstance(kind, pa.ExtensionType):
        storage = type_value(kind.storage_type)
        return kind.extension_name, kind.__arrow_ext_serialize__(), storage
    children = [kind.field(n) for n in range(kind.num_fields)]
    if not children or isinstance(kind, pa.BaseExtensionType):
        return str(kind)
    # Parquet renames a list's item, and Arrow takes both names for the same type.
    named = pa.types.is_struct(kind) or pa.types.is_union(kind)
    options = [getattr(kind, name, None) for name in ("list_size", "keys_sorted", "type_codes")]
    inner = [(f.name if named else "", type_value(f.type), _field_settings(f)) for f in children]
    return str(kind).partition("<")[0], options, inner


def _field_settings(value: Any) -> tuple[bool, Any]:
    return value.nullable, _metadata(value.metadata)


def _metadata(metadata: dict[bytes, bytes] | None) -> dict[bytes, Any]:
    found: dict[bytes, Any] = dict(sorted((metadata or {}).items()))
    if b"pandas_version" in found.get(b"pandas", b""):
        layout = json.loads(found[b"pandas"])
        found[b"pandas"] = {k: layout[k] for k in layout if k not in ("creator", "pandas_version")}
    return found
