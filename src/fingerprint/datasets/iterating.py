"""A quicker way for the library's `map` to come by its rows, which pays for storing each of them.

It asks for one Arrow table for each row, sets up two formatters to cut out each one, and makes
another table for each value that the function reads.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
from datasets import Dataset, Value, arrow_dataset
from datasets.formatting.formatting import LazyRow

from ..inputs.taps import wrap
from ..rules.data.arrow_selections import take

_WINDOW = 256
# Their Python values need no decoding and cannot change, so each read may be given the same one.
_PLAIN_TYPES = ("string", "large_string", "bool", "int32", "int64", "float32", "float64")


def quickly_iterated(dataset: Any) -> Any:
    """A twin of the dataset, for the library alone. A subclass may iterate in its own way."""
    if type(dataset) is not Dataset:
        return dataset
    wrap(LazyRow, "format")(_read_ahead)
    wrap(arrow_dataset, "format_table")(_copy_the_last)  # type: ignore[arg-type, unused-ignore]
    twin = copy.copy(dataset)
    twin.__class__ = _Sliced
    return twin


class _Window(dict[str, list[Any] | None]):
    """The values in some rows, for each plain column that the function has read."""

    def __init__(self, table: Any, plain: set[str]) -> None:
        self._table, self._plain = table, plain
        self.model: dict[str, Any] = {}  # the attributes of an unread `LazyRow` of them

    def __missing__(self, name: str) -> list[Any] | None:
        self[name] = None
        if name in self._plain:
            with contextlib.suppress(UnicodeDecodeError):  # only that row may raise it
                self[name] = self._table.column(name).to_pylist()
        return self[name]


# The table of the row that was last handed out, its window, and its place there.
_latest: tuple[Any, _Window, int] | None = None


def _read_ahead(method: Callable[[Any, str], Any], row: Any, key: str) -> Any:
    if latest := _latest:  # read once, since another thread may be mapping too
        table, window, place = latest
        if row.pa_table is table and (values := window[key]):
            return values[place]
    return method(row, key)


def _copy_the_last(function: Callable[..., Any], table: Any, *args: Any, **options: Any) -> Any:
    latest = _latest
    if not latest or table is not latest[0]:
        return function(table, *args, **options)
    model = latest[1].model
    if model.get("formatter") is not options.get("formatter") or not model:
        row = function(table, *args, **options)
        if type(row) is not LazyRow:
            return row
        model.update(vars(row))
    row = LazyRow.__new__(LazyRow)
    row.__dict__.update(model)
    row.pa_table, row.data, row.keys_to_format = table, dict(row.data), set(row.keys_to_format)
    return row


class _Sliced(Dataset):
    def __iter__(self) -> Iterator[Any]:
        global _latest
        if self._format_type != "arrow" or self._format_columns is not None:
            yield from super().__iter__()
            return
        plain_features = [Value(name) for name in _PLAIN_TYPES]
        plain = {name for name, feature in self.features.items() if feature in plain_features}
        try:
            for table in self._windows():
                window = _Window(table, plain)
                for place in range(len(table)):
                    row = table.slice(place, 1)
                    _latest = row, window, place
                    yield row
        finally:
            _latest = None

    def _windows(self) -> Iterator[Any]:
        table = self.data.table
        if self._indices is None:
            pieces = (pa.Table.from_batches([batch]) for batch in table.to_batches())
        else:
            pieces = take(table, self._indices.table.column(0))  # type: ignore[assignment]
        for piece in pieces:
            for start in range(0, len(piece), _WINDOW):
                yield piece.slice(start, _WINDOW)
