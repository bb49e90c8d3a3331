"""What the library runs in place of a step's function: it hands each call to a recorder.

The library is always asked for indices and a rank. The function gets them only if it asked too.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Protocol

from datasets import Dataset, Features, Value, arrow_dataset

from .calling import Caller, RowsWork

ARGUMENTS = {"with_indices": True, "with_rank": True, "fn_kwargs": None}


class Places(Protocol):
    def work(self, caller: Caller, given: Any, indices: Any, rank: int | None) -> RowsWork:
        """The call for what the library gives."""


class StandIn:
    def __init__(self, job: Any, places: Places, recorder: Any, writes: bool = True) -> None:
        """Unless it `writes`, the library is given nothing to write."""
        self._job, self._places, self._recorder = job, places, recorder
        self._caller, self._writes = Caller(job), writes or job.step == "filter"
        self.last: Any = None  # what the latest batch gave

    def __reduce__(self) -> Any:
        return StandIn, (self._job, self._places, self._recorder)

    @property
    def function(self) -> Any:
        return self._later if self._job.is_async else self._now

    def _now(self, *arguments: Any) -> Any:
        work = self._places.work(self._caller, arguments[:-2], arguments[-2], arguments[-1])
        self.last = result = self._recorder.run(work)
        return result if self._writes else None

    async def _later(self, *arguments: Any) -> Any:
        work = self._places.work(self._caller, arguments[:-2], arguments[-2], arguments[-1])
        result = await self._recorder.run_async(work)
        return result if self._writes else None

    def run_quietly(self, rows: Any, batch_size: int, **options: Any) -> None:
        """Have the library pass over some rows, with no progress bar and no file."""
        job = self._job
        columns, batched = job.columns("input_columns") or None, job.given["batched"]
        options |= {"function": self.function, "batched": batched, "batch_size": batch_size}
        if job.step == "filter":  # as Dataset.filter does it
            prefix = "async_" if job.is_async else ""
            masks = getattr(arrow_dataset, f"{prefix}get_indices_from_mask_function")
            arguments = self.function, batched, True, True, columns, None
            options["function"] = functools.partial(masks, *arguments)
            options["features"] = Features({"indices": Value("uint64")})
            options["remove_columns"] = rows.column_names
            options["batch_size"] = 1 if job.is_async and not batched else batch_size
            options["batched"] = True
        steps: Iterator[Any] = Dataset._map_single(
            rows, input_columns=columns, keep_in_memory=True, **ARGUMENTS, **options
        )
        for _ in steps:
            pass
