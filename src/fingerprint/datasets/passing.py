"""A result is stored without the columns that pass through: every hit has its input in hand."""

from __future__ import annotations

import itertools
import os
from typing import Any

from datasets import Dataset, DatasetInfo, Features
from datasets.table import InMemoryTable, concat_tables
from xxhash import xxh3_128_hexdigest

from ..cache.results import Columns
from ..pickling import datasets as stored
from ..rules.data.datasets import column_digests, remember_digests
from . import homes

_SMALLEST = 1 << 20  # bytes. Less is stored again, so that such a result rests on no other file


def without_input(dataset: Any, result: Any) -> Any:
    """What to store of a `map`'s result: `Columns`, or all of it."""
    table, schema = result.data.table, dataset.data.schema
    if dataset._indices is not None or len(dataset) != len(result):
        return result
    alike = [
        name
        for name in table.column_names
        if name in schema.names
        and schema.field(name).equals(table.schema.field(name))
        and dataset.features[name] == result.features[name]
    ]
    if table.select(alike).nbytes < _SMALLEST:
        return result
    before = _digests(dataset.data)
    after = _digests(InMemoryTable(table.select(alike)))
    passed = [name for name in alike if before[name] == after[name]]
    if table.select(passed).nbytes < _SMALLEST:
        return result
    made = [name for name in table.column_names if name not in passed]
    features = Features({name: result.features[name] for name in made})
    own = _dataset(InMemoryTable(table.select(made)), features) if made else None
    return Columns(table.column_names, own)


def with_input(dataset: Any, value: Any, key: str) -> Any:
    """The reverse of `without_input`."""
    if type(value) is not Columns:
        return value
    made = value.made
    source = homes.lent(dataset) if dataset.cache_files else stored.copied(dataset.data.table)
    own = made.column_names if made is not None else []
    blocks = [
        (made.data if is_made else source).select(list(names))
        for is_made, names in itertools.groupby(value.names, own.__contains__)
    ]
    features = Features(
        {name: (made if name in own else dataset).features[name] for name in value.names}
    )
    result = _dataset(concat_tables(blocks, axis=1), features)
    result._fingerprint = xxh3_128_hexdigest(f"{key} {own and made._fingerprint}".encode())
    known = _digests(dataset.data) | (_digests(made.data) if own else {})
    files = result.cache_files
    # The library writes the results of its own steps beside the first file.
    if files and not stored.is_writable(os.path.dirname(files[0]["filename"])):
        stored.detached(result)
    remember_digests(result.data, [known[name] for name in value.names])
    return result


def _digests(data: Any) -> dict[str, bytes]:
    return dict(zip(data.column_names, column_digests(data, remember=True), strict=True))


def _dataset(data: Any, features: Any) -> Any:
    return Dataset(data, DatasetInfo(features=features), fingerprint="unused")
