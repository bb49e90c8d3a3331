"""Sends the missing units of a step to an executor, and stores what comes back."""

from __future__ import annotations

import concurrent.futures as futures
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from datasets.utils import tqdm

from .. import inputs
from ..rules.data.arrow_selections import take
from ..rules.generators import global_generators, handle_of
from ..state.draws import restore
from . import dask, tasks, torch
from .observing import Observer
from .segments import Draft, Segments, Stored
from .units import Units

_TASK_SECONDS = 1.0
_TASK_BYTES = 32 << 20
_UNKNOWN_WORKERS = 32


def check(executor: Any) -> None:
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise TypeError(
            "executor= takes a Dask client or a concurrent.futures.Executor, "
            f"not {type(executor).__name__}"
        )


class Dispatch:
    """One step's use of an executor. Units that it leaves missing are computed here, in order."""

    def __init__(
        self, observer: Observer, units: Units, shelf: Segments, digests: Any, stored: Stored
    ) -> None:
        self._observer, self._recipe = observer, observer.recipe
        self._units, self._shelf, self._digests, self._stored = units, shelf, digests, stored
        self._draft = Draft()
        self._records: list[inputs.Record] = []
        self._carried: list[inputs.Record] = []
        self._comparison = inputs.Comparison(observer.call.waivers)
        self._sizes = units.sizes()
        self._task_size = 1
        self._results = self._kept = self._drew = 0
        self._disturbed = False
        self._stopped = False
        self._errors: dict[int, BaseException] = {}  # by the first row of the task

    def run(self, executor: Any, dataset: Any, description: str) -> list[inputs.Record]:
        """Returns the records of the inputs that the workers read."""
        missing = np.flatnonzero((self._stored.file_of < 0) & (self._sizes > 0))
        total, left = int(self._sizes.sum()), int(self._sizes[missing].sum())
        generators = {
            name: handle.get(found)
            for name, found in global_generators().items()
            if (handle := handle_of(type(found)))
        }
        with tasks.offered(self._recipe) as token:
            try:
                executor, workers, pickled = self._connect(executor)
            except tasks.UnsendableError as error:
                self._stop(f"it cannot be pickled ({error})")
                return []
            job = tasks.Job(token, self._observer.key(), torch.gradient_mode())
            work = self._tasks(dataset, missing, workers)
            with tqdm(unit=" examples", total=total, initial=total - left, desc=description) as bar:
                self._feed(
                    lambda task: executor.submit(tasks.run, job, pickled, task), work, workers, bar
                )
        if self._errors:
            raise self._errors[min(self._errors)]  # the one that the library would have met
        if self._disturbed:
            self._undo(generators)
        return self._records + self._carried

    def _connect(self, executor: Any) -> tuple[Any, int, Any]:
        """A plain executor, how many tasks it runs at once, and the recipe as it travels."""
        workers = getattr(executor, "_max_workers", _UNKNOWN_WORKERS)
        if isinstance(executor, futures.ThreadPoolExecutor):
            return executor, workers, None
        pickled = tasks.pickled(self._recipe)
        if dask.is_client(executor):
            executor, threads, pickled = dask.connect(executor, pickled)
            workers = threads or workers  # a cluster may still be starting
        return executor, workers, pickled

    def _feed(self, submit: Any, work: Iterator[tasks.Task], workers: int, bar: Any) -> None:
        running: dict[futures.Future[tasks.Outcome], int] = {}  # with each task's first row
        try:
            while True:
                # The first unit goes alone, since it may show that the function has state.
                room = 2 * workers if self._results else 1
                while len(running) < room and not self._stopped and (task := next(work, None)):
                    running[submit(task)] = task.rows[0]
                if self._stopped:
                    running = {
                        future: row for future, row in running.items() if not future.cancel()
                    }
                if not running:
                    break
                for future in futures.wait(running, 1, futures.FIRST_COMPLETED).done:
                    bar.update(self._receive(future, running.pop(future)))
                if self._draft.is_due():
                    self._publish()
        finally:
            for future, row in running.items():
                if not future.cancel() and future.done():
                    self._receive(future, row)
            self._publish()

    def _tasks(self, dataset: Any, missing: Any, workers: int) -> Iterator[tasks.Task]:
        units = self._units
        table = dataset.data.table.select(list(self._recipe.features))
        row_size = table.nbytes // len(table) + 1
        whole_batches = not units.are_rows or self._recipe.rows_see_their_batch
        if whole_batches:
            starts, stops = units.batches()
            if units.are_rows:
                missing = np.unique(np.searchsorted(starts, missing, "right") - 1)
        else:
            starts = stops = missing
        most = max(1, _TASK_BYTES // (row_size * (units.batch_size if whole_batches else 1)))
        # A batched function that is given rows is still given full batches.
        least = units.batch_size if self._recipe.rowwise else 1
        while len(missing):
            size = min(self._task_size, most, len(missing) // workers + 1)
            chosen = missing[: max(size, least)]
            firsts = starts[chosen] if whole_batches else chosen
            rank = units.rank_of(firsts[0])
            chosen = chosen[firsts < units.bounds[rank + 1]]
            missing = missing[len(chosen) :]
            if whole_batches:
                rows = np.concatenate([np.arange(starts[n], stops[n]) for n in chosen])
            else:
                rows = chosen
            places = pa.array(rows)
            if dataset._indices is not None:
                places = dataset._indices.table.column(0).take(places)
            yield tasks.Task(
                tasks.packed(table.schema, take(table, places)),
                rows.tolist(),
                rank if len(units.shards) > 1 else None,
                units.batch_size,
            )

    def _receive(self, future: futures.Future[tasks.Outcome], first_row: int) -> int:
        """Take in a task's outcome, and return how many rows it has finished."""
        try:
            outcome = future.result()
        except (Exception, futures.CancelledError) as error:
            self._errors[first_row], self._stopped = error, True
            return 0
        self._results += 1
        if difference := self._difference(outcome):
            self._stop(f"{difference} is not the same for a worker as it is here")
            return 0
        if outcome.error:
            self._errors[first_row], self._stopped = outcome.error, True
        if outcome.trouble and outcome.here and outcome.report is None:  # its key has moved
            self._stopped = self._disturbed = True
        elif outcome.trouble:
            self._stop(outcome.trouble)
        report, observer = outcome.report, self._observer
        if report is None:
            return 0
        observer.unstorable = observer.unstorable or report.unstorable
        if report.moved and not self._goes_on_from(outcome):
            return 0
        self._kept, self._drew = self._kept + len(outcome.outputs), self._drew + outcome.drew
        self._disturbed |= outcome.here and outcome.drew > 0
        if self._drew > self._kept and not report.moved:
            self._stop("it draws from the global generator of random")
        shifts = [len(self._records)] * 2 + [len(self._carried)] * 2
        self._records += report.records
        self._carried += report.carried
        rows = 0
        for row, output, span in outcome.outputs:
            unit = self._unit_of(row)
            rows += int(self._sizes[unit])
            if output and span and not report.moved:
                self._draft.add_one(unit, output, tuple(map(operator.add, span, shifts)))
            else:
                self._stored.unstored[unit] = output
        self._draft.seconds += outcome.seconds
        count = len(outcome.outputs)
        fitting = int(count * _TASK_SECONDS / max(outcome.seconds, 1e-6))
        self._task_size = max(1, min(fitting, 4 * max(count, self._task_size)))
        return rows

    def _difference(self, outcome: tasks.Outcome) -> str | None:
        """An input that the task found otherwise than this thread would have."""
        report = outcome.report
        if report is None or report.moved:
            return None
        return self._comparison.difference([*report.records, *report.carried], outcome.here)

    def _goes_on_from(self, outcome: tasks.Outcome) -> bool:
        """A task has shown state. Whether that is just as running its units here would leave it."""
        self._stop("it has state, so its rows must be run in order")
        self._observer.moved, self._observer.unstorable = True, None
        if outcome.here and self._results == 1 and outcome.outputs:
            self._stored.file_of[self._unit_of(outcome.outputs[0][0]) :] = -1
            return True
        self._disturbed |= outcome.here  # elsewhere, only a copy has moved
        return False

    def _undo(self, generators: dict[str, Any]) -> None:
        """Threads have moved state out of order. Global generators can be put back."""
        if self._recipe.call().key != self._observer.call.key:
            raise RuntimeError(
                f"{self._observer.call.name} changed its state while threads ran its rows out of "
                "order; run it without executor="
            )
        restore(generators)

    def _unit_of(self, row: int) -> int:
        return row if self._units.are_rows else self._units.batch_of(row)

    def _stop(self, cause: str) -> None:
        self._stopped = True
        self._observer.warn(not_sent(self._observer.call.name, cause))

    def _publish(self) -> None:
        draft = self._draft
        if draft.units:
            try:
                path = self._shelf.publish(draft, self._digests, self._records, self._carried)
            except OSError:  # the whole result will meet the same fault, and tell of it
                self._stored.unstored |= dict(zip(draft.units, draft.outputs, strict=False))
            else:
                self._stored.note(path, draft.units, np.arange(len(draft.units)))
        self._draft = Draft()


def not_sent(name: str, cause: str) -> str:
    return f"running {name} here and not on the executor: {cause}"
