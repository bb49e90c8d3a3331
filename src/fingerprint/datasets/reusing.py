"""Runs a step that has missed, and computes only the units that no segment holds."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from .. import inputs
from ..calls.attempt import Attempt
from ..calls.keys import identify
from ..calls.trace import Computed
from ..hashing.errors import UnhashableError
from ..report import Refusal, warn
from ..store.layout import Address, group_of
from ..store.stores import absolute
from . import borrowing, executors, pools
from .observing import Observer, Report
from .options import Recipe, Settings
from .segments import Segments, Stored
from .units import Units

# Runs the library's step with this function in place of the user's, and these options changed.
Library = Callable[[Any, dict[str, Any]], Any]


def run(
    attempt: Attempt, recipe: Recipe, dataset: Any, settings: Settings, library: Library
) -> Any:
    with _scratch(attempt) as work:
        with inputs.unwatched():
            step = _Step(attempt, recipe, dataset, settings, work)
        return step.run(library)


@contextlib.contextmanager
def _scratch(attempt: Attempt) -> Iterator[str]:
    """A store that cannot be written may still have segments to read."""
    if attempt.work:
        yield attempt.work
        return
    with inputs.unwatched():
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    try:
        yield folder.name
    finally:
        with inputs.unwatched():
            folder.cleanup()


class _Step:
    def __init__(
        self, attempt: Attempt, recipe: Recipe, dataset: Any, settings: Settings, work: str
    ) -> None:
        self._attempt, self._recipe, self._dataset = attempt, recipe, dataset
        self._executor = settings.executor
        self._observer = Observer(recipe)
        call = self._observer.call
        self._pooled = pools.are_started(recipe.options["num_proc"], len(dataset))
        key = Address(group_of(call.name), self._observer.key(is_copied=self._pooled))
        location = absolute(settings.store)
        self._shelf = Segments(location, key, identify(recipe.function)[1], attempt.call.key, work)
        self._units = Units(len(dataset), recipe)
        self._digests = None
        if not self._observer.moved:
            with contextlib.suppress(UnhashableError):  # a type that datasets itself cannot map
                self._digests = self._units.digests(dataset, recipe)
        sizes = self._units.sizes()
        self._stored = Stored(len(sizes))
        if self._digests is not None and self._shelf.listed and not attempt.refresh:
            self._stored = self._shelf.look_up(self._digests, call.waivers)
        self._records = self._stored.records()
        self._rows = int(sizes.sum())
        self._reused = int(sizes[self._stored.file_of >= 0].sum())

    def run(self, library: Library) -> Any:
        description = self._announce()
        if self._executor is not None and self._reused < self._rows:
            self._send(description)
            self._give_warnings()
        result, reports = self._replay(library, description)
        self._give_warnings()
        self._hand_over(reports)
        borrows = False
        if self._digests is not None and self._attempt.work and result is not self._dataset:
            with inputs.unwatched(), contextlib.suppress(OSError):  # these only save space
                if self._attempt.refresh:
                    self._shelf.drop_replaced(self._digests)
                elif self._recipe.step == "map" and borrowing.borrow(result, self._shelf):
                    borrows = True
        refusal = next((Refusal(r.unstorable) for r in reports if r.unstorable), None)
        saved = self._stored.seconds
        return Computed(result, refusal, is_variant=borrows, saved=saved, remark=self._remark)

    def _give_warnings(self) -> None:
        while self._observer.warnings:
            warn(self._observer.warnings.pop(0))

    def _announce(self) -> str:
        """Log the hit or the miss, and return the words for the progress bar."""
        description = str(self._recipe.options["desc"] or self._recipe.step.capitalize())
        lines, self._remark = [], ""
        if self._reused:
            self._remark = f"(reused {self._reused:,} of {self._rows:,} rows)"
            description += f" {self._remark}"
            lines = [f"{self._rows - self._reused:,} of {self._rows:,} rows are new"]
        if self._reused < self._rows or not self._rows:
            self._attempt.missed(lines, self._stored.seconds, self._remark)
        return description

    def _send(self, description: str) -> None:
        observer = self._observer
        if self._digests is None:
            cause = "it has state, so its rows must be run in order"
            observer.warn(executors.not_sent(observer.call.name, cause))
            return
        dispatch = executors.Dispatch(
            observer, self._units, self._shelf, self._digests, self._stored
        )
        with inputs.unwatched():  # the workers watch for themselves
            self._records += dispatch.run(self._executor, self._dataset, description)

    def _replay(self, library: Library, description: str) -> tuple[Any, list[Report]]:
        """The library's result on the whole input, and what was seen of the function."""
        observer = self._observer
        stored = self._stored if self._stored.files or self._stored.unstored else None
        stand_in = pools.Portable(self._recipe, self._units, self._shelf, self._digests, stored)
        changed = {"with_indices": True, "with_rank": True, "fn_kwargs": None, "desc": description}
        stand_in.start(observer)
        # Processes watch for themselves, row by row, and must not be handed this watch.
        try:
            with observer, inputs.unwatched() if self._pooled else contextlib.nullcontext():
                result = library(stand_in.function, changed)
        finally:
            stand_in.publish()
        own = observer.report()._replace(records=[], carried=[])  # the whole step's watch has those
        reports = pools.reports(self._shelf.work)
        for report in reports:
            for message in report.warnings:
                observer.warn(message)
        return result, [own, *reports]

    def _hand_over(self, reports: list[Report]) -> None:
        """The whole result depends on all that any unit read, wherever and whenever it ran."""
        for record in self._records:
            inputs.pass_up(record)
        for report in reports:
            for record in (*report.records, *report.carried):
                inputs.pass_up(record)
