"""What the function sees in one call, which is the unit of reuse: a row, or a batch."""

from __future__ import annotations

import bisect
import itertools
from typing import Any

import numpy as np

from ..rules.data.datasets import media_reader
from . import digests
from .options import Recipe, shard_bounds


class Units:
    """How the library cuts a dataset into shards and batches. Units are numbered in row order."""

    def __init__(self, rows: int, recipe: Recipe) -> None:
        options = recipe.options
        self.bounds = shard_bounds(rows, options["num_proc"])
        self.are_rows = recipe.rowwise or not options["batched"]
        size = options["batch_size"] or 0
        self.batch_size = size if size > 0 else rows
        drops = size > 0 and options["batched"] and options.get("drop_last_batch")
        # The rows of each shard that reach the function.
        self.shards = [
            range(start, stop - (stop - start) % size if drops else stop)
            for start, stop in itertools.pairwise(self.bounds)
        ]
        counts = (len(shard[:: self.batch_size]) for shard in self.shards)
        self._batches_before = list(itertools.accumulate(counts, initial=0))

    def rank_of(self, row: int) -> int:
        return bisect.bisect_right(self.bounds, row) - 1

    def batch_of(self, row: int) -> int:
        rank = self.rank_of(row)
        return self._batches_before[rank] + (row - self.bounds[rank]) // self.batch_size

    def batches(self) -> tuple[Any, Any]:
        """Where each batch starts and stops."""
        size = self.batch_size
        starts = [np.arange(shard.start, shard.stop, size) for shard in self.shards]
        stops = [np.minimum(starts[n] + size, shard.stop) for n, shard in enumerate(self.shards)]
        return np.concatenate(starts), np.concatenate(stops)

    def sizes(self) -> Any:
        """How many rows the function sees of each unit: none, if its batch is dropped."""
        if not self.are_rows:
            starts, stops = self.batches()
            return stops - starts
        sizes = np.zeros(self.bounds[-1], np.int8)
        for shard in self.shards:
            sizes[shard.start : shard.stop] = 1
        return sizes

    def digests(self, dataset: Any, recipe: Recipe) -> Any:
        """For each unit, a digest of all that the function is given. No two are equal."""
        table = dataset.data.table.select(list(recipe.features))
        indices = None if dataset._indices is None else dataset._indices.table.column(0)
        found = digests.of_rows(table, indices, media_reader(remember=True))
        if recipe.rows_see_their_batch:
            starts, stops = self.batches()
            around = np.repeat(digests.of_batches(found, starts, stops), stops - starts)
            places = np.arange(len(found)) - np.repeat(starts, stops - starts)
            found = digests.mixed(digests.mixed(found, around), places)
        if recipe.options["with_indices"]:
            found = digests.mixed(found, np.arange(len(found)))
        if recipe.options["with_rank"] and len(self.shards) > 1:  # else the rank is None
            ranks = np.repeat(np.arange(len(self.shards)), np.diff(self.bounds))
            found = digests.mixed(found, ranks)
        if not self.are_rows:
            found = digests.of_batches(found, *self.batches())
        # The second copy of a prompt gets the second answer.
        seen = self.sizes() > 0
        found["high"][seen] += digests.copy_numbers(found[seen]).astype(np.uint64)
        found[~seen] = 0
        return found
