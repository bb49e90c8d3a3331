"""Takes batches apart into rows and puts them together, for `rowwise=True`."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from datasets.formatting.formatting import LazyDict

from ..rows.jobs import NotRowwiseError
from .outputs import Output

_OTHER_COLUMNS = "it did not return the same columns for every batch"


def one_row(rows: Any, place: int) -> Any:
    """As an unbatched function would have returned it. A table stays a table."""
    if type(rows) is dict:
        return {name: one_row(column, place) for name, column in rows.items()}
    if isinstance(rows, pd.Series):
        return rows.iloc[place]
    return _row(rows, place) if hasattr(rows, "columns") else rows[place]


def rows_of(batch: Any, places: Sequence[int]) -> Any:
    """Some rows of a batch or a column, in the same kind of container."""
    if isinstance(batch, LazyDict):
        return type(batch)(rows_of(batch.pa_table, places), batch.formatter)
    if isinstance(batch, Mapping):
        return {name: rows_of(column, places) for name, column in batch.items()}
    return _joined([_row(batch, place) for place in places])


def split(output: Output, rows: int) -> list[Output]:
    returned, read, assigned, deleted = output
    if returned is None:
        returned = {}
    columns = [*assigned.values(), *returned.values()] if type(returned) is dict else [returned]
    for column in columns:
        # The library refuses any other sequence, which must not come back as a list.
        is_list = isinstance(column, list) and column is not returned
        is_rows = is_list or len(getattr(column, "shape", ())) > 0
        if not is_rows or len(column) != rows:
            raise NotRowwiseError("it did not return one row for each row that it was given")
    return [(_row(returned, n), read, _row(assigned, n), deleted) for n in range(rows)]


def join(outputs: list[Output], batch: Any) -> Output:
    """The output for a whole batch, from that of each row."""
    returned, read, assigned, deleted = map(list, zip(*outputs, strict=True))
    shapes = {frozenset(part) if type(part) is dict else type(part) for part in returned}
    if len(shapes) > 1 or deleted.count(deleted[0]) < len(deleted):
        raise NotRowwiseError(_OTHER_COLUMNS)
    columns = {}
    for name in _names(assigned):
        # A column that is changed in place may have come out the same in some batches.
        unchanged = any(name not in part for part in assigned)
        if unchanged and name not in batch:
            raise NotRowwiseError(_OTHER_COLUMNS)
        given = batch.format(name) if unchanged else []
        columns[name] = _joined(
            [part.get(name, given[n : n + 1]) for n, part in enumerate(assigned)]
        )
    return _joined(returned), _names(read), columns, deleted[0]


def _names(groups: list[Any]) -> list[str]:
    return list(dict.fromkeys(itertools.chain.from_iterable(groups)))


def _row(rows: Any, place: int) -> Any:
    if type(rows) is dict:
        return {name: _row(column, place) for name, column in rows.items()}
    if isinstance(rows, (pd.DataFrame, pd.Series)):
        return rows.iloc[place : place + 1]
    return rows[place : place + 1]


def _joined(pieces: list[Any]) -> Any:
    """Rows from different batches may differ in type, as when one batch had only nulls."""
    first = pieces[0]
    if type(first) is dict:
        return {name: _joined([piece[name] for piece in pieces]) for name in first}
    if type(first) is list or any(type(piece) is not type(first) for piece in pieces):
        return list(itertools.chain.from_iterable(pieces))
    if isinstance(first, (pd.DataFrame, pd.Series)):
        return _joined_by_pandas(pieces)
    if isinstance(first, pa.Table):
        return pa.concat_tables(pieces, promote_options="permissive").combine_chunks()
    if isinstance(first, pa.ChunkedArray):
        return _joined([pa.table({"only": piece}) for piece in pieces]).column(0)
    polars = sys.modules.get("polars")
    if polars and isinstance(first, polars.DataFrame):
        return polars.concat(pieces, how="vertical_relaxed")
    if polars and isinstance(first, polars.Series):
        return _joined([piece.to_frame() for piece in pieces]).to_series()
    if len({getattr(piece, "shape", None) for piece in pieces}) == 1:
        if isinstance(first, np.ndarray):
            return np.concatenate(pieces)
        torch = sys.modules.get("torch")
        if torch and isinstance(first, torch.Tensor):
            return torch.cat(pieces)
    return list(itertools.chain.from_iterable(pieces))


def _joined_by_pandas(pieces: list[Any]) -> Any:
    numbered = all(isinstance(piece.index, pd.RangeIndex) for piece in pieces)
    try:
        joined = pd.concat(pieces, ignore_index=numbered)
    except AttributeError as error:  # as for the library's own type of Array2D columns
        raise NotRowwiseError(f"pandas cannot join its rows ({error})") from error
    if isinstance(joined, pd.Series):
        return _inferred(joined, pieces)
    for name in joined.columns[joined.dtypes == "object"]:
        joined[name] = _inferred(joined[name], [piece[name] for piece in pieces if name in piece])
    return joined


def _inferred(column: Any, pieces: list[Any]) -> Any:
    """Pandas joins pieces of several types as objects. One batch would have had one type."""
    is_mixed = column.dtype == "object" and any(piece.dtype != "object" for piece in pieces)
    return pd.Series(column.tolist(), column.index, name=column.name) if is_mixed else column


def each_row(result: Any, rows: int) -> list[Any]:
    if isinstance(result, Mapping):
        result = dict(result)
    return [one_row(result, place) for place in range(rows)]
