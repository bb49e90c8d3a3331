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

from .outputs import Output


class NotRowwiseError(Exception):
    """A batch's result cannot be shared out among its rows."""


def rows_of(batch: Any, places: Sequence[int]) -> Any:
    """Some rows of a batch or a column, in the same kind of container."""
    if isinstance(batch, LazyDict):
        return type(batch)(rows_of(batch.pa_table, places), batch.formatter)
    if isinstance(batch, Mapping):
        return {name: rows_of(column, places) for name, column in batch.items()}
    return _joined([_row(batch, place) for place in places])


def split(output: Output, rows: int) -> list[Output]:
    returned = {} if output.returned is None else output.returned
    columns = [*output.assigned.values(), *(returned.values() if type(returned) is dict else ())]
    for column in columns if type(returned) is dict else [returned]:
        if not hasattr(column, "__len__") or len(column) != rows:
            raise NotRowwiseError("it did not return one row for each row that it was given")
    return [
        Output(_row(returned, n), output.read, _row(output.assigned, n), output.deleted)
        for n in range(rows)
    ]


def join(outputs: list[Output], batch: Any) -> Output:
    """The output for a whole batch, from that of each row."""
    first = outputs[0]
    if any(_shape(output) != _shape(first) for output in outputs):
        raise NotRowwiseError("it did not return the same columns for every batch")
    # A column that was changed in place may have come out the same in some batches.
    assigned = {}
    for name in dict.fromkeys(name for output in outputs for name in output.assigned):
        pieces = [output.assigned.get(name) for output in outputs]
        if any(piece is None for piece in pieces):
            if name not in batch:
                raise NotRowwiseError("it did not return the same columns for every batch")
            given = batch.format(name)
            pieces = [given[n : n + 1] if p is None else p for n, p in enumerate(pieces)]
        assigned[name] = _joined(pieces)
    read = list(dict.fromkeys(name for output in outputs for name in output.read))
    return Output(_joined([output.returned for output in outputs]), read, assigned, first.deleted)


def _shape(output: Output) -> Any:
    returned = output.returned
    return returned.keys() if type(returned) is dict else type(returned), output.deleted


def _row(rows: Any, place: int) -> Any:
    if type(rows) is dict:
        return {name: _row(column, place) for name, column in rows.items()}
    if isinstance(rows, (pd.DataFrame, pd.Series)):
        return rows.iloc[place : place + 1]
    return rows[place : place + 1]


def _joined(pieces: list[Any]) -> Any:
    first = pieces[0]
    if type(first) is dict:
        return {name: _joined([piece[name] for piece in pieces]) for name in first}
    if type(first) is list or any(type(piece) is not type(first) for piece in pieces):
        return list(itertools.chain.from_iterable(pieces))
    if isinstance(first, (pd.DataFrame, pd.Series)):
        numbered = all(isinstance(piece.index, pd.RangeIndex) for piece in pieces)
        return pd.concat(pieces, ignore_index=numbered)
    if isinstance(first, pa.Table):
        return pa.concat_tables(pieces, promote_options="permissive").combine_chunks()
    if isinstance(first, pa.ChunkedArray):
        return pa.chunked_array([chunk for piece in pieces for chunk in piece.chunks])
    polars = sys.modules.get("polars")
    if polars and isinstance(first, (polars.DataFrame, polars.Series)):
        return polars.concat(pieces)
    if len({getattr(piece, "shape", None) for piece in pieces}) == 1:
        if isinstance(first, np.ndarray):
            return np.concatenate(pieces)
        torch = sys.modules.get("torch")
        if torch and isinstance(first, torch.Tensor):
            return torch.cat(pieces)
    return list(itertools.chain.from_iterable(pieces))
