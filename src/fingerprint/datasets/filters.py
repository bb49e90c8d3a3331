"""A filter's result is stored as the places of the rows that passed, and not as those rows."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import pyarrow as pa
from datasets import Dataset
from datasets.table import InMemoryTable
from xxhash import xxh3_128_hexdigest


def passed(dataset: Any, result: Any) -> Any:
    """A dataset of the places in `dataset` of the rows that the library's filter has kept.

    The library's own indices point into the table behind it, which an equal dataset may not share.
    """
    indices = result._indices
    if dataset._indices is not None:
        selection = dataset._indices.table.column(0).to_numpy()
        order = np.argsort(selection)
        # A row that is selected twice is the same in both places, so either will do.
        places = order[np.searchsorted(selection[order], indices.table.column(0).to_numpy())]
        indices = InMemoryTable(pa.table({"indices": places.astype(np.uint64)}))
    return Dataset(indices, fingerprint="unused")


def selected(dataset: Any, places: Any) -> Any:
    """What the library's filter returns, given what `passed` made of it."""
    result = copy.deepcopy(dataset)
    result._indices = places.data
    if dataset._indices is not None:
        behind = dataset._indices.table.column(0).take(places.data.table.column(0))
        result._indices = InMemoryTable(pa.table({"indices": behind}))
    # The library keeps indices into this very table under the fingerprint.
    result._fingerprint = xxh3_128_hexdigest(
        f"{dataset._fingerprint} {places._fingerprint}".encode()
    )
    return result
