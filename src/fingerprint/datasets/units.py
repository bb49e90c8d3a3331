"""A dataset's rows as units: how the library cuts them up, and what tells each from the others."""

from __future__ import annotations

import bisect
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from datasets import Dataset, DatasetInfo, Features
from datasets.table import InMemoryTable
from xxhash import xxh3_128_digest

from ..hashing.errors import UnhashableError
from ..rows import copies
from ..rows.parts import DIGEST
from ..rules.data.arrow_selections import take
from ..rules.data.datasets import media_reader
from . import digests, outputs, rowwise
from .calling import Caller, RowsWork
from .columns import View
from .stand_in import StandIn

_TASK_BYTES = 32 << 20


class Cuts:
    """The shards and batches of some consecutive rows. Places and units count from their first."""

    def __init__(self, job: Any, rows: range) -> None:
        given = job.given
        self.start, self._shares_inputs = rows.start, job.shares_inputs
        self.bounds = job.shard_bounds(len(rows))
        self.are_rows = job.options.rowwise or not given["batched"]
        size = given["batch_size"] or 0
        self.batch_size: int = size if size > 0 else len(rows)
        drops = size > 0 and given["batched"] and given.get("drop_last_batch")
        # The places of each shard that reach the function.
        self.shards = [
            range(start, stop - (stop - start) % size if drops else stop)
            for start, stop in itertools.pairwise(self.bounds)
        ]
        counts = (len(shard[:: self.batch_size]) for shard in self.shards)
        self._batches_before: list[int] = list(itertools.accumulate(counts, initial=0))

    def rank_of(self, place: int) -> int:
        return bisect.bisect_right(self.bounds, place) - 1

    def batch_of(self, place: int) -> int:
        rank = self.rank_of(place)
        return self._batches_before[rank] + int(place - self.bounds[rank]) // self.batch_size

    def unit_of(self, place: int) -> int:
        return place if self.are_rows else self.batch_of(place)

    def batches(self) -> tuple[Any, Any]:
        """Where each batch starts and stops."""
        size = self.batch_size
        starts = [np.arange(shard.start, shard.stop, size) for shard in self.shards]
        stops = [np.minimum(starts[n] + size, shard.stop) for n, shard in enumerate(self.shards)]
        return np.concatenate(starts), np.concatenate(stops)

    def is_expected(self, places: Any, rank: int | None) -> bool:
        """Whether the library has cut the rows as is assumed here."""
        first = places[0] if type(places) is list else places
        shard = self.shards[own := self.rank_of(first)]
        if (rank or 0) != own or first not in shard:
            return False
        if type(places) is not list:
            return True
        is_aligned = (first - shard.start) % self.batch_size == 0
        return is_aligned and len(places) == min(self.batch_size, shard.stop - first)

    def work(self, caller: Caller, given: Any, places: Any, rank: int | None) -> RowsWork:
        if not caller.batched:
            neighbours = self.batch_of(places) if self._shares_inputs else 0
            return RowsWork(caller, given, places + self.start, rank, (places,), neighbours)
        units = places if self.are_rows else (self.batch_of(places[0]),)
        indices = [place + self.start for place in places] if self.start else places
        return RowsWork(caller, given, indices, rank, units)


class Rows:
    """The `Window` of a step: some consecutive rows of a dataset, or all."""

    def __init__(self, job: Any, dataset: Any, rows: range) -> None:
        self.job, self.dataset, self.rows = job, dataset, rows
        self.cuts = cuts = Cuts(job, rows)
        if cuts.are_rows:
            self.sizes = np.zeros(len(rows), np.int8)
            for shard in cuts.shards:
                self.sizes[shard.start : shard.stop] = 1
        else:
            starts, stops = cuts.batches()
            self.sizes = stops - starts
        self.units = range(len(self.sizes))
        self._digests: dict[str, Any] = {}

    def digests(self, view: str) -> Any:
        if view not in self._digests:
            try:
                self._digests[view] = self._of_view(view)
            except UnhashableError:  # a type that datasets itself cannot map
                self._digests[view] = None
        return self._digests[view]

    def _of_view(self, text: str) -> Any:
        job = self.job
        if not text.startswith("["):
            return self._of_columns(list(job.features)) if text == job.released_view() else None
        view = View.of(text)
        if not job.features.keys() >= set(view.columns):
            return None
        facts = [
            view.columns,
            Features({name: job.features[name] for name in view.columns}).to_dict(),
            view.names and list(job.features),
            view.removed and sorted(set(job.columns("remove_columns")).intersection(view.columns)),
        ]
        salt = xxh3_128_digest(json.dumps([text, facts], default=str).encode())
        return self._of_columns(list(view.columns), salt)

    def _of_columns(self, names: list[str], salt: bytes = bytes(16)) -> Any:
        """For each unit, a digest of these columns and all else that the function is given."""
        job, cuts, dataset = self.job, self.cuts, self.dataset
        start, stop = self.rows.start, self.rows.stop
        # Copies are numbered over the whole input, so the rows before these are digested too.
        table = dataset.data.table.select(names)
        if not names:
            found = np.zeros(stop, DIGEST)
        elif dataset._indices is None:
            found = digests.of_rows(table.slice(0, stop), None, media_reader(remember=True))
        else:
            indices = dataset._indices.table.column(0).slice(0, stop)
            found = digests.of_rows(table, indices, media_reader(remember=True))
        before = np.arange(0, start, cuts.batch_size)
        starts, stops = (np.concatenate(pair) for pair in zip(
            (before, before + cuts.batch_size), (own + start for own in cuts.batches()), strict=True
        ))  # fmt: skip
        if job.shares_inputs:
            around = np.repeat(digests.of_batches(found, starts, stops), stops - starts)
            places = np.arange(len(found)) - np.repeat(starts, stops - starts)
            found = digests.mixed(digests.mixed(found, around), places)
        if job.given["with_indices"]:
            found = digests.mixed(found, np.arange(len(found)))
        if job.given["with_rank"] and len(cuts.shards) > 1:  # else the rank is None
            ranks = np.repeat(np.arange(len(cuts.shards)), np.diff(cuts.bounds))
            found = digests.mixed(found, np.concatenate([np.zeros(start, int), ranks]))
        if not cuts.are_rows:
            found = digests.of_batches(found, starts, stops)
        for field in ("high", "low"):
            found[field] ^= np.frombuffer(salt, DIGEST, 1)[field]
        seen = np.concatenate([np.ones(len(found) - len(self.sizes), bool), self.sizes > 0])
        found[seen] = copies.numbered(found[seen])
        found[~seen] = 0
        return found[len(found) - len(self.sizes) :]

    def identify(self, units: Sequence[int], names: Sequence[str]) -> tuple[bytes, set[str], int]:
        places, views = np.array(units), set(names)
        found = np.empty(len(units), DIGEST)
        for view in views:
            if (known := self.digests(view)) is None:
                raise UnhashableError("its rows cannot be read one by one")
            own = np.array(names) == view if len(views) > 1 else slice(None)
            found[own] = known[places[own]]
        return found.tobytes(), views, int(self.sizes[places].sum())

    def places_of(self, units: Any) -> Any:
        if self.cuts.are_rows:
            return np.asarray(units)
        return _between(*(bounds[units] for bounds in self.cuts.batches()))

    def result(self, unit: int, output: bytes) -> Any:
        job = self.job
        is_one = job.options.rowwise or not job.given["batched"]
        if job.step == "filter":
            return bool(output[0]) if is_one else list(map(bool, output))
        returned, _, assigned, deleted = outputs.loads(output)
        if returned is None or (job.options.rowwise and type(returned) is dict and not returned):
            rows = (self.places_of([unit]) + self.rows.start).tolist()
            given = self.dataset[rows if job.given["batched"] else rows[0]]
            returned = {name: given[name] for name in given if name not in deleted} | assigned
        return rowwise.one_row(returned, 0) if job.options.rowwise else returned

    def task(self, missing: Any, size: int) -> tuple[Task, int]:
        cuts, job = self.cuts, self.job
        table = self.dataset.data.table.select(list(job.features))
        most = _TASK_BYTES // (table.nbytes // len(table) + 1)
        size = min(size, most // (1 if cuts.are_rows else cuts.batch_size))
        # A batched function that is given rows is still given full batches.
        units = missing[: max(size, cuts.batch_size if job.options.rowwise else 1)]
        firsts = units if cuts.are_rows else cuts.batches()[0][units]
        rank = cuts.rank_of(firsts[0])
        units = units[firsts < cuts.bounds[rank + 1]]
        wanted = places = self.places_of(units)
        if job.shares_inputs:  # the whole of each batch is formatted, and only some rows are run
            starts, stops = cuts.batches()
            batches = np.unique(np.searchsorted(starts, places, "right") - 1)
            places = _between(starts[batches], stops[batches])
            wanted = missing[missing <= places[-1]]
        task = Task(self._packed(table, places), places.tolist(), set(wanted.tolist()), cuts, rank)
        return task, len(wanted if job.shares_inputs else units)

    def _packed(self, table: Any, places: Any) -> bytes:
        rows = pa.array(places + self.rows.start)
        if self.dataset._indices is not None:
            rows = self.dataset._indices.table.column(0).take(rows)
        stream = pa.BufferOutputStream()
        pieces: Iterator[Any] = take(table, rows)
        with pa.ipc.new_stream(stream, table.schema) as writer:
            for piece in pieces:
                writer.write_table(piece)
        data: bytes = stream.getvalue().to_pybytes()
        return data

    def part(self, units: Any) -> Task:
        """These units alone, with all their columns."""
        places = self.places_of(units)
        table = self._packed(self.dataset.data.table.select(list(self.job.features)), places)
        return Task(table, places.tolist(), set(places.tolist()), self.cuts, 0)


def _between(starts: Any, stops: Any) -> Any:
    return np.concatenate(list(map(np.arange, starts, stops)))


class Task(NamedTuple):
    """Some rows on their way to an executor's worker."""

    table: bytes
    places: list[int]
    wanted: set[int]
    cuts: Cuts
    rank: int

    def work(self, caller: Caller, given: Any, own: Any, rank: int | None) -> RowsWork:
        places = [self.places[n] for n in own] if caller.batched else self.places[own]
        rank = self.rank if len(self.cuts.shards) > 1 else None
        return self.cuts.work(caller, given, places, rank)

    def run(self, job: Any, recorder: Any, writes: bool = False, **options: Any) -> None:
        table = InMemoryTable.from_buffer(pa.py_buffer(self.table))
        rows = Dataset(table, DatasetInfo(features=job.features), fingerprint="unused")
        rows._format_type, rows._format_kwargs = job.format
        if len(self.wanted) < len(self.places):
            recorder = _Skipping(recorder, self.wanted)
        StandIn(job, self, recorder, writes).run_quietly(rows, self.cuts.batch_size, **options)


class _Skipping(NamedTuple):
    recorder: Any
    wanted: set[int]

    def run(self, work: RowsWork) -> Any:
        return work.units[0] in self.wanted and self.recorder.run(work)

    async def run_async(self, work: RowsWork) -> Any:
        return work.units[0] in self.wanted and await self.recorder.run_async(work)
