"""polars frames and series, through Arrow."""

from __future__ import annotations

import importlib.util
from typing import Any, NoReturn

import polars as pl

from ...hashing.errors import UnhashableError, UnreadablePart
from ...hashing.node import Node, labelled
from ...hashing.registry import rule
from ...hashing.stream import WINDOW
from ...hashing.walk import Scope
from ..instances import with_attributes


@rule(pl.DataFrame)
def frame(value: Any, scope: Scope) -> Any:
    names, columns = value.columns, map(_column, value.get_columns())
    node = Node("polars frame", columns, labels=names, keyed=True, public=frozenset(names))
    node.data = value.height
    return with_attributes(value, pl.DataFrame, node)


@rule(pl.Series)
def series(value: Any, scope: Scope) -> Any:
    node = labelled("polars series", {".name": value.name, "": _column(value)})
    return with_attributes(value, pl.Series, node)


@rule(pl.LazyFrame)
def lazy_frame(value: Any, scope: Scope) -> NoReturn:
    raise UnreadablePart("a plan does not show the rows that it will read; call collect() first")


def _column(column: Any) -> Node:
    parts = {".dtype": str(column.dtype), "": _values(column)}
    return labelled("polars column", parts, public=frozenset({".dtype"}))


def _values(column: Any) -> Any:
    if column.dtype == pl.Object:
        return column.to_list()
    if importlib.util.find_spec("pyarrow") is None:
        raise UnhashableError("reading polars data needs pyarrow: pip install pyarrow")
    from .arrow import read_column

    if isinstance(column.dtype, pl.Enum):
        return [column.dtype.categories.to_list(), _values(column.to_physical())]
    # A category's code depends on the rest of the process, and Arrow has no 128-bit integers.
    as_text = column.dtype == pl.Categorical or str(column.dtype).endswith("Int128")
    step = max(1, WINDOW * len(column) // (column.estimated_size() + 1))

    def piece(part: Any) -> Any:
        part = part.cast(pl.String) if as_text else part
        return part.to_arrow(compat_level=pl.CompatLevel.oldest())

    pieces = (
        piece(chunk.slice(start, step))
        for chunk in column.get_chunks()
        for start in range(0, len(chunk), step)
    )
    return read_column(pieces, piece(column.clear()).type)
