"""A step's whole result as one cached call, so that an unchanged rerun reads no rows."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from ..calls.attempt import Attempt, Served
from ..calls.call import Call, Overtaken
from ..calls.engine import attempts
from ..calls.lookup import Lookup
from ..calls.trace import Computed, Fresh, Policy
from ..hasher import announce
from ..report import warn
from ..rows import dask
from ..state.keyed import UnreadableLoad
from ..store.stores import open_store
from .jobs import DatasetJob


class Unkeyed(Exception):
    """Under `strict`, a step has no key, and its function has not run. The cause says why."""


class Whole:
    def __init__(self, job: DatasetJob, fresh: Fresh | None = None) -> None:
        self._job = job
        self.store = open_store(job.options.store)  # first, since it holds the digests of datasets
        self._policy = Policy(fresh, subject=job.site, layout=job.layout(), logs_its_miss=True)

    def lookup(self, dataset: Any) -> Lookup:
        job = self._job
        ignores = job.ignores()
        call = Call(job.name, job.whole_slots(dataset, ignores), ignores, job.options.strict)
        call.is_step = dataset is not None or job.options.strict
        return Lookup(self.store, call, job.full_name, self._policy)

    def serve(self, dataset: Any, compute: Callable[[Attempt | None], Computed]) -> Served:
        """`compute` gets an attempt that has missed, and logs that. Without a key it gets None."""
        dask.separate_draws()

        def begin(refresh: bool) -> Attempt:
            try:
                lookup = self.lookup(dataset)
            except Exception as error:
                if self._job.options.strict:
                    raise Unkeyed(str(error)) from error
                raise
            announce(lookup.call.graph)
            return Attempt(lookup, refresh)

        found = attempts(begin, self._job.options.refresh)
        while True:
            try:
                attempt = next(found)
            except UnreadableLoad as error:
                warn(error.refusal.warning(self._job.name))
                return Served(compute(None).value, None, None)
            with contextlib.suppress(Overtaken):
                return attempt.run(lambda: compute(attempt))  # noqa: B023
