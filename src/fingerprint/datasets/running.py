"""Runs the library's step over some rows, with a recorder in place of the function."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable
from typing import Any

from datasets.utils import tqdm

from .. import inputs
from ..calls.attempt import Attempt
from ..report import warn
from ..rows.executors import Dispatch
from ..rows.step import Step
from . import pools, refused, released
from .jobs import DatasetJob
from .stand_in import ARGUMENTS, StandIn
from .units import Rows

# Runs the library's step with this function and these options. It writes to a folder or to memory.
Library = Callable[[Any, dict[str, Any], str | None], Any]
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class Running:
    def __init__(self, attempt: Attempt, job: DatasetJob, dataset: Any, rows: range) -> None:
        self._attempt, self._job = attempt, job
        self._is_pooled = pools.are_started(job.given["num_proc"], len(rows))
        self.step = Step(job, is_copied=self._is_pooled)
        self._window = Rows(job, dataset, rows)
        self.last: Any = None  # what the function gave for the last batch, if that is known

    def run(self, library: Library, executor: Any) -> Any:
        step, job, window = self.step, self._job, self._window
        with step:
            if not job.options.refresh and (old := job.released_key(step.call, self._is_pooled)):
                with inputs.unwatched():
                    released.take_in(step.archive, old, job.released_view())
            first_own = len(step.look_up(window).segments)
            self._announce()
            if executor is not None:
                self._send(executor)
            try:
                if self._is_pooled:
                    return self._in_processes(library)
                return self._here(library, is_fresh=executor is None)
            except Exception as error:
                if job.step == "map" and _is_about_an_output(error):
                    with inputs.unwatched():
                        refused.forget_refused(step, window, first_own)
                raise

    def _announce(self) -> None:
        """Log the miss, if it is one, and find the words for the progress bar."""
        job, tally = self._job, self.step.tally
        self._description = f"{job.given['desc'] or job.step.capitalize()} {tally.remark}".rstrip()
        if tally.reused < tally.total or not tally.total:
            new = f"{tally.total - tally.reused:,} of {tally.total:,} rows are new"
            self._attempt.missed([new] if tally.reused else [], tally.saved, tally.remark)

    def _send(self, executor: Any) -> None:
        tally = self.step.tally
        if tally.reused < tally.total:
            counts = {"total": tally.total, "initial": tally.reused}
            with (
                tqdm(unit=" examples", desc=self._description, **counts) as bar,
                Dispatch(self.step, executor) as dispatch,
            ):
                dispatch.run(bar.update)

    def _here(self, library: Library, is_fresh: bool) -> Any:
        with self.step.recorder(is_fresh) as recorder, recorder.inside():
            stand_in = StandIn(self._job, self._window.cuts, recorder)

            def one_pass(work: str | None) -> Any:
                try:
                    return library(stand_in.function, self._changed(), work)
                finally:
                    self.last = stand_in.last
                    recorder.check(is_last=True)

            return self._with_room(one_pass)

    def _in_processes(self, library: Library) -> Any:
        def one_pass(work: str | None) -> Any:
            with pools.receiving(self.step, self._window.cuts) as shard:
                return library(StandIn(self._job, shard, shard).function, self._changed(), work)

        return self._with_room(one_pass)

    def _changed(self) -> dict[str, Any]:
        return ARGUMENTS | {"desc": self._description}

    def _with_room(self, one_pass: Callable[[str | None], Any]) -> Any:
        """If the store cannot take the result, a second pass puts it together in memory."""
        work = self._attempt.work
        try:
            return one_pass(work)
        except Exception as error:
            if not is_the_stores_fault(error, work):
                raise
            warn(f"cannot write rows to the store ({error}); putting them together in memory")
        self.step.publisher.publish()
        return one_pass(None)


def _is_the_functions(error: BaseException) -> bool:
    return any(" failed at " in note for note in getattr(error, "__notes__", ()))


def _is_about_an_output(error: Exception) -> bool:
    return not isinstance(error, (OSError, MemoryError, Warning)) and not _is_the_functions(error)


def is_the_stores_fault(error: BaseException, work: str | None) -> bool:
    cause = error if isinstance(error, OSError) else error.__cause__
    if not work or not isinstance(cause, OSError) or _is_the_functions(error):
        return False
    # Some mounts refuse the chmod with which the library ends.
    is_refused = cause.errno == errno.EPERM and str(cause.filename).startswith(work)
    return cause.errno in _NO_ROOM or is_refused or not os.path.isdir(work)
