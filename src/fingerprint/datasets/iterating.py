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

from ..inputs.taps import replace
from ..rules.data.arrow_selections import take

_WINDOW = 256
# Their Python values need no decoding and cannot change, so each read may be given the same one.
_PLAIN_TYPES = ("string", "large_string", "bool", "int32", "int64", "float32", "float64")
_ATTRIBUTES = {"pa_table", "formatter", "data", "keys_to_format"}  # of a `LazyRow`


def quickly_iterated(dataset: Any) -> Any:
    """A twin of the dataset, for the library alone. A subclass may iterate in its own way."""
    if type(dataset) is not Dataset:
        return dataset
    replace(LazyRow, "format", _reading_ahead)
    replace(arrow_dataset, "format_table", _copying_the_first)
    twin = copy.copy(dataset)
    twin.__class__ = _Sliced
    return twin


class _Window(dict[str, list[Any] | None]):
    """The values in some rows, for each plain column that the function has read."""

    def __init__(self, table: Any, plain: set[str]) -> None:
        self._table, self._plain = table, plain
        self.blank = dict.fromkeys(table.column_names)  # the data of an unread `LazyRow`
        self.formatter: Any = None  # that is known to give such rows

    def __missing__(self, name: str) -> list[Any] | None:
        self[name] = None
        if name in self._plain:
            with contextlib.suppress(UnicodeDecodeError):  # only that row may raise it
                self[name] = self._table.column(name).to_pylist()
        return self[name]


# The table of the row that was last handed out, its window, and its place there.
_NO_ROW: tuple[Any, Any, int] = None, None, 0
_latest = _NO_ROW


def _reading_ahead(original: Callable[[Any, str], Any]) -> Any:
    def format(row: Any, key: str) -> Any:
        table, window, place = _latest  # read once, since another thread may be mapping too
        if row.pa_table is table and (values := window[key]):
            return values[place]
        return original(row, key)

    return format


def _copying_the_first(original: Callable[..., Any]) -> Any:
    def format_table(table: Any, key: Any, formatter: Any, *args: Any, **options: Any) -> Any:
        latest, window, _ = _latest
        if table is latest and formatter is window.formatter:
            row = object.__new__(LazyRow)
            row.pa_table, row.formatter = table, formatter
            row.data, row.keys_to_format = window.blank.copy(), set(window.blank)
            return row
        row = original(table, key, formatter, *args, **options)
        if table is latest and type(row) is LazyRow and vars(row).keys() == _ATTRIBUTES:
            window.formatter = formatter
        return row

    return format_table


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
            _latest = _NO_ROW

    def _windows(self) -> Iterator[Any]:
        table = self.data.table
        if self._indices is None:
            pieces = (pa.Table.from_batches([batch]) for batch in table.to_batches())
        else:
            pieces = take(table, self._indices.table.column(0))  # type: ignore[assignment]
        for piece in pieces:
            for start in range(0, len(piece), _WINDOW):
                yield piece.slice(start, _WINDOW)
