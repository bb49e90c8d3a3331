"""Finds an earlier result whose input this one begins with, so that only the rest is run."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from datasets.formatting.formatting import LazyDict

from .. import inputs
from ..calls.attempt import Attempt
from ..calls.trace import Trace
from ..store.entry import Header
from ..store.layout import Address, group_of
from .jobs import DatasetJob
from .wholes import Whole

_MOST_TRIED = 3


class Prefix(NamedTuple):
    dataset: Any  # its input
    value: Any
    header: Header
    rows: int  # of the input, up to the last boundary that both steps share
    length: int  # of what those gave


def earlier_results(attempt: Attempt, fetch: bool = False) -> dict[Address, Header]:
    """The latest ones of the same function, newest first. Shared ones only if it may `fetch`."""
    store, call = attempt.store, attempt.call
    code = call.part_digests()[""]
    headers = {a: store.local_header(a) for a in store.local.similar(group_of(call.name), [code])}
    found = {
        a: header for a, header in headers.items() if header and header["parts"].get("") == code
    }
    if found or not fetch or not attempt.work or store.remote not in store.reachable_shelves():
        return found
    with contextlib.suppress(OSError):
        assert store.remote
        for address, header in store.headers(store.remote.similar(group_of(call.name), [])).items():
            if header["parts"].get("") == code and store.fetch(address, attempt.work):
                return {address: header}
    return {}


def stored_prefix(whole: Whole, attempt: Attempt, dataset: Any) -> Prefix | None:
    parts = attempt.call.part_digests() | {"dataset": ""}
    lengths = {
        header["step"]["rows"]
        for header in earlier_results(attempt).values()
        if "cut" in header.get("step", ()) and header["parts"] | {"dataset": ""} == parts
    }
    shorter = sorted((length for length in lengths if length < len(dataset)), reverse=True)
    for length in shorter[:_MOST_TRIED]:
        start = rows_of(dataset, range(length))
        with inputs.unwatched():
            found = whole.lookup(start).local()
        if found and "cut" in found.header.get("step", ()) and not Trace(found.header).state:
            attempt.store.local.touch(found.address, found.header)
            inputs.pass_up(Trace(found.header).inputs)
            return Prefix(start, found.value, found.header, *found.header["step"]["cut"])
    return None


def rows_of(dataset: Any, rows: range) -> Any:
    if len(rows) == len(dataset):
        return dataset
    rows = rows or range(0)  # the library refuses an empty range that starts at the end
    # The name keeps the library from hashing the selection, and from looking for it in its cache.
    return dataset.select(
        rows, keep_in_memory=True, new_fingerprint=f"rows-{rows.start}-{rows.stop}"
    )


def cut(job: DatasetJob, rows: int, result: Any, last: Any) -> list[int] | None:
    """Where a later step may take over: a number of input rows, and of the rows that they gave.

    The library takes the column types from the first rows that it writes, so those must lie before.
    `last` is what the function gave for the last batch.
    """
    given = job.given
    if given["num_proc"] or given.get("drop_last_batch") or job.options.shard:
        return None
    size = given["batch_size"] if job.in_batches else given["writer_batch_size"]
    if not size or size < 0 or rows < size:
        return None
    boundary = rows - rows % size
    if job.step == "filter":
        places = result.data.table.column(0).to_numpy()
        # Rows that are selected twice may have changed places.
        is_ordered = (places[1:] > places[:-1]).all()
        return [boundary, int(places.searchsorted(boundary))] if is_ordered else None
    after = rows - boundary if boundary == rows or not given["batched"] else _length(last)
    return None if after is None or after == len(result) else [boundary, len(result) - after]


def _length(batch: Any) -> int | None:
    if isinstance(batch, LazyDict):
        own = {name: batch[name] for name in batch if name not in batch.keys_to_format}
        return _length(own)
    if isinstance(batch, Mapping):
        return len(next(iter(batch.values()))) if batch else None
    return None if batch is None else len(batch)
