"""One `map` or `filter` of one dataset: its whole result, or else what can be reused of it."""

from __future__ import annotations

import copy
import functools
import secrets
from typing import Any

import pyarrow as pa
from datasets import Dataset, DatasetInfo
from datasets.table import InMemoryTable

from .. import inputs
from ..cache.results import Columns
from ..calls.attempt import Attempt
from ..calls.trace import Computed
from ..pickling import datasets as stored
from ..rows import notes
from ..rows.archive import use_all
from ..rows.jobs import rows_key
from ..store.entry import Header
from ..store.layout import Address, group_of
from ..tables import once
from . import borrowing, filters, growing, homes, passing
from .growing import Prefix
from .jobs import DatasetJob
from .library import run_library
from .running import Running
from .wholes import Whole


class Transformation:
    def __init__(self, job: DatasetJob, dataset: Any, executor: Any) -> None:
        self._job, self._dataset, self._executor = job, dataset, executor
        self._rows = job.own_rows(len(dataset))
        self._input = growing.rows_of(dataset, self._rows)
        self._whole = Whole(job, self._is_current)
        self._has_run = False

    def result(self) -> tuple[Any, bool]:
        """With whether it is in the store."""
        job, dataset = self._job, self._input
        value, header, _ = self._whole.serve(self._dataset, self._compute)
        if value is None:  # it ran for its side effects
            return dataset, True
        if header and job.function and not self._has_run:
            self._use_rows(header)
        if job.step == "filter":
            own = value["passed"]
        else:
            own = passing.with_input(dataset, value, header["key"] if header else "")
        if not header:  # its files have gone with the work folder
            stored.detached(own)._fingerprint = secrets.token_hex(16)
        homes.settle(dataset, own, job.given["keep_in_memory"])
        if job.step == "filter":
            result = filters.selected(dataset, own)
        else:
            # The description and the split's name are not in the key, so they come from this input.
            result, features = own, own.features
            result._info, result._split = dataset.info.copy(), dataset.split
            result.info.features = features
        result._fingerprint = job.given["new_fingerprint"] or result._fingerprint
        return result, bool(header)

    # A stored result and its rows

    def _is_current(self, header: Header) -> bool:
        """A result is as old as its oldest row, and ends when some of its rows are replaced."""
        job = self._job
        about = header.get("step", {})
        if about.get("passes") and self._input._indices is not None:
            return False  # the columns of a selection would have to be gathered in memory
        oldest = about.get("oldest", header["created"])
        if job.options.fresh and not job.options.fresh({"created": oldest}):
            return False
        if not job.function:
            return True
        return not notes.is_outdated(self._whole.store, self._keys(header)[0], header["created"])

    def _keys(self, header: Header) -> list[Address]:
        """Those of its segments. A result of release 0.2 does not name them."""
        if "key" in header.get("step", ()):
            return [Address(group_of(self._job.name), header["step"]["key"])]
        return self._derived_keys

    @once
    def _derived_keys(self) -> list[Address]:
        job = self._job
        call = job.call()
        own, old = Address(group_of(job.name), rows_key(call)), job.released_key(call, False)
        return [own, old] if old else [own]

    def _use_rows(self, header: Header) -> None:
        with inputs.unwatched():
            for key in self._keys(header):
                use_all(self._whole.store, key)

    # A miss

    def _compute(self, attempt: Attempt | None) -> Computed:
        job, dataset = self._job, self._input
        self._has_run = True
        if attempt is None or not job.function:
            if attempt:
                attempt.missed()
            work = attempt.work if attempt else None
            result = run_library(job.step, dataset, job.given, job.function, {}, work)
            return self._storable(attempt, Computed(self._plain(dataset, result)), None)
        job.refresh_if(attempt.refresh)
        prefix = None
        if not (attempt.refresh or job.given["num_proc"] or job.options.shard):
            prefix = growing.stored_prefix(self._whole, attempt, dataset)
        if prefix and (computed := self._continued(attempt, prefix)):
            return self._storable(attempt, computed, prefix)
        return self._storable(attempt, self._run(attempt, None), None)

    def _continued(self, attempt: Attempt, prefix: Prefix) -> Computed | None:
        """None if the rest begins with a row that gives nothing.

        The library drops such a row after one that has given something. If it comes first, the
        library opens no writer, and either returns its input or stumbles over a later row.
        """
        try:
            computed = self._run(attempt, prefix)
        except AttributeError as error:
            if error.obj is None and str(error.name).startswith("write"):
                return None
            raise
        return None if computed.value is None else computed

    def _run(self, attempt: Attempt, prefix: Prefix | None) -> Computed:
        job = self._job
        rows = self._rows[prefix.rows :] if prefix else self._rows
        rest = growing.rows_of(self._dataset, rows)
        if prefix:
            first = self._of_prefix(prefix)
            if job.step == "map":  # the types that the library would have kept to
                job = copy.copy(job)
                job.given = job.given | {"features": first.features}
        running = Running(attempt, job, self._dataset, rows)
        step, tally = running.step, running.step.tally
        if prefix:
            about = prefix.header["step"]
            tally.total = tally.reused = prefix.rows
            tally.saved = prefix.header["seconds"] * prefix.rows / about["rows"]
            tally.oldest = about["oldest"]
            self._use_rows(prefix.header)
        library = functools.partial(run_library, job.step, rest, job.given)
        result = self._plain(rest, running.run(library, self._executor))
        if prefix and result is not None:
            result = self._joined(first, result, prefix)
        about = {"rows": len(self._rows), "key": step.archive.key.key, "oldest": tally.oldest}
        if result is not None and not step.report.has_state:
            if cut := growing.cut(job, len(self._rows), result, running.last):
                about["cut"] = cut
        return Computed(
            result,
            step.report.refusal,
            is_whole=step.report.is_whole and not step.has_vouched_for_changes,
            fields={"step": about} | ({"notice": step.notice} if step.notice else {}),
            saved=tally.saved,
            remark=tally.remark,
        )

    def _plain(self, dataset: Any, result: Any) -> Any:
        """The rows, or for a filter their places. None if the function has returned nothing."""
        if result._fingerprint == dataset._fingerprint:
            return None
        if self._job.step == "filter":
            return filters.passed(dataset, result)
        result.reset_format()  # the caller's format is put back, and may not pickle
        return result

    def _of_prefix(self, prefix: Prefix) -> Any:
        if self._job.step == "filter":
            return prefix.value["passed"]
        return passing.with_input(prefix.dataset, prefix.value, "")

    def _joined(self, first: Any, rest: Any, prefix: Prefix) -> Any:
        table = rest.data.table
        if self._job.step == "filter":
            table = pa.table({"indices": table.column(0).to_numpy() + prefix.rows})
        joined = pa.concat_tables([first.data.table.slice(0, prefix.length), table])
        info = DatasetInfo(features=first.features)
        return Dataset(InMemoryTable(joined), info, fingerprint="unused")

    def _storable(
        self, attempt: Attempt | None, computed: Computed, prefix: Prefix | None
    ) -> Computed:
        result = computed.value
        if result is None:
            return computed._replace(is_whole=False)
        if self._job.step == "filter":  # release 0.1 would take its places for its rows
            return computed._replace(value={"passed": result}, is_variant=True)
        if attempt is None or not attempt.work or not computed.is_whole:
            return computed
        with inputs.unwatched():
            value = passing.without_input(self._input, result)
            own = value.made if type(value) is Columns else value
            borrows = own is not None and not attempt.refresh and _borrow(attempt, own, prefix)
        if value is not result:
            fields = dict(computed.fields or {})
            fields["step"] = fields.get("step", {}) | {"passes": True}
            computed = computed._replace(fields=fields)
        return computed._replace(value=value, is_variant=borrows or value is not result)


def _borrow(attempt: Attempt, own: Any, prefix: Prefix | None) -> bool:
    assert attempt.work
    if prefix:
        earlier = prefix.value.made if type(prefix.value) is Columns else prefix.value
        if earlier is not None and earlier.features == own.features:
            return borrowing.borrow_start(own, earlier, prefix.length, attempt.work)
    results = functools.partial(growing.earlier_results, attempt, fetch=True)
    return borrowing.borrow(own, attempt.store, results, attempt.work)
