"""A quicker way for the library's `map` to come by its rows, which pays for storing each of them.

It asks for one Arrow table for each row, and sets up two formatters to cut out each one.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from datasets import Dataset

from ..rules.data.arrow_selections import take


def quickly_iterated(dataset: Any) -> Any:
    """A twin of the dataset, for the library alone. A subclass may iterate in its own way."""
    if type(dataset) is not Dataset:
        return dataset
    twin = copy.copy(dataset)
    twin.__class__ = _Sliced
    return twin


class _Sliced(Dataset):
    def __iter__(self) -> Iterator[Any]:
        if self._format_type != "arrow" or self._format_columns is not None:
            yield from super().__iter__()
            return
        table = self.data.table
        if self._indices is None:
            pieces = (pa.Table.from_batches([batch]) for batch in table.to_batches())
        else:
            pieces = take(table, self._indices.table.column(0))  # type: ignore[assignment]
        for piece in pieces:
            for row in range(len(piece)):
                yield piece.slice(row, 1)
