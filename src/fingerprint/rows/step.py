"""One run of a job, in the process that has the store: it plans, receives, stores and reports."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import time
from collections.abc import Callable
from typing import Any

from .. import inputs
from ..calls import journal
from ..explain.result import Change
from ..hashing.errors import UnhashableError
from ..report import log, tell
from ..store import settings
from ..store.layout import Address, group_of
from ..store.stores import open_store
from ..tables import Recent
from . import dask, earlier, notes
from .archive import Archive
from .jobs import Job, Window, rows_key
from .parts import Finished, Message, Part, Remark, Report, Unstored
from .plan import Plan, Search
from .publisher import Publisher
from .recorder import Recorder
from .segments import Content, Segment
from .signals import signals

_MERGE_EVERY = 64  # segments, in a step that may never end
_MOST_CAUSES = 20
_told: Recent[tuple[str, str], bool] = Recent(1024)


class Tally:
    """In rows."""

    def __init__(self) -> None:
        self.total = self.reused = 0
        self.saved = 0.0  # seconds
        self.oldest = time.time()  # when the first of them was computed

    def correct(self, computed: int) -> None:
        """Rows that were found may not have fitted, for their draws or their state."""
        if self.reused > (most := max(self.total - computed, 0)):
            self.saved, self.reused = self.saved * most / self.reused, most

    @property
    def remark(self) -> str:
        return f"(reused {self.reused:,} of {self.total:,} rows)" if self.reused else ""


class Step:
    """A context manager. With `is_lazy`, its units come in many windows, and none is kept."""

    def __init__(self, job: Job, is_lazy: bool = False, is_copied: bool = False) -> None:
        settings.max_size()  # a bad one is refused before anything is computed
        dask.separate_draws()
        self.job, self._is_lazy = job, is_lazy
        with inputs.unwatched():
            self.store = open_store(job.options.store)
            self.call = job.call()
            job.begin(self.call)
        key = rows_key(self.call, is_copied)
        if job.options.stateless:
            key = earlier.origins.get(key) or key
        self.archive = Archive(self.store, Address(group_of(job.name), key), job.full_name)
        self.tally, self.report, self.notice = Tally(), Report(), ""
        self.has_vouched_for_changes = False
        self.keeps_window = not is_lazy  # also while an executor computes the units to be served
        self.reports = 0  # how many have come
        self.publisher = Publisher(self.archive, self._published)
        self._recorder: Recorder | None = None
        self._segments = 0  # that it has published
        self._replaces = self._is_billed = False
        self._superseded: list[str] = []
        self._causes: list[str] = []  # the inputs that have cost the first few units
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Step:
        self._stack.enter_context(signals.listening(self.salvage))
        return self

    def look_up(self, window: Window) -> Plan:
        """Plan the next window, whose units may then be run."""
        job, tally = self.job, self.tally
        with inputs.unwatched():
            search = Search(self.archive, window, job.options, self.call.waivers)
            self._name_shared_causes(search.lost())
            if search.replaces and not self._replaces:
                self._replaces = True
                self._note_replacement()
        self.window, self.plan = window, search.plan
        rows = sum(window.sizes.data)
        tally.total += rows
        if search.matched:
            is_whole = -1 not in self.plan.segment_of
            tally.reused += rows if is_whole else int(window.sizes[self.plan.covered()].sum())
            for part, count in search.parts():
                tally.saved += part.seconds * count / part.count
                tally.oldest = min(tally.oldest, part.created)
            for record in search.records:
                inputs.pass_up(record)
        if job.options.refresh and not self._is_lazy:
            whole = (s for s, n in search.matched.items() if n >= s.header["segment"]["units"])
            self._superseded = [segment.header["variant"] for segment in whole]
        if tally.reused < tally.total and not self._is_billed:
            self._is_billed = True
            if not (job.options.refresh or job.options.strict):
                with inputs.unwatched():
                    covered, is_all = self.plan.covered(), not self._is_lazy
                    bill = earlier.bill(self.archive, job, self.call, window, covered, is_all)
                if bill:
                    tell(bill)
        if self._recorder:
            self._recorder.plan = self.plan
        return self.plan

    def _name_shared_causes(self, lost: list[inputs.Record]) -> None:
        """A unit whose own file has changed is no surprise. One input that costs several is."""
        for record in lost[: _MOST_CAUSES - len(self._causes)]:
            for change in inputs.changes(record, self.call.waivers, first=True):
                self._note_cause(change)

    def _note_cause(self, change: Change) -> None:
        self._causes.append(change.path)
        if self._causes.count(change.path) == 2:
            self.say(Remark(_computing_again(self.job, change), is_warning=False))

    def recorder(self, is_fresh: bool = True) -> Recorder:
        """For this process. Unless `is_fresh`, the state may have moved since the step began."""
        with inputs.unwatched():
            call = self.call if is_fresh else self.job.call()
        self._recorder = Recorder(self.job, self._receive_own, call, self.call.key)
        self._recorder.plan = getattr(self, "plan", None)
        return self._recorder

    def _receive_own(self, message: Message) -> None:
        if type(message) is Report:
            message.records = []  # the calls around have seen those reads for themselves
        self.receive(message)

    def receive(self, message: Message) -> None:
        """From any recorder, in any one thread at a time."""
        match message:
            case Finished():
                self._store(message)
            case Unstored(unit, output, effects) if unit in self.window.units:
                self.plan.unstored[unit] = output, effects
            case Remark():
                self.say(message)
            case Report():
                self.reports += 1
                self.report.add(message)
                self.tally.correct(self.report.computed)

    def _store(self, finished: Finished) -> None:
        with inputs.unwatched():
            try:
                digests, views, rows = self.window.identify(finished.units, finished.names)
            except UnhashableError:  # a type that the library itself cannot map
                self.plan.unstored |= {
                    unit: (output, {})
                    for unit, output in zip(finished.units, finished.outputs, strict=True)
                }
            else:
                self.publisher.add(finished, digests, views, rows)

    def refuse(self, stored: list[tuple[Segment, int]]) -> None:
        """These stored outputs have turned out to be of no use."""
        digests = b"".join(segment.digest(place) for segment, place in stored)
        views = {view for segment, _ in stored for view in segment.header["segment"]["views"]}
        part = Part(len(stored), time.time(), refused=True)
        with contextlib.suppress(OSError):
            self.archive.publish(Content([part], digests, [b""] * len(stored), views, 0))
        self.publisher.rows -= len(stored)

    def say(self, remark: Remark) -> None:
        job = self.job
        if remark.is_about_order and remark.text != self.notice:
            self.notice = remark.text
            journal.remark(journal.name_of(job.name, job.site), remark.text)
        if remark.is_warning:
            # The whole result would only be refused for the same cause.
            topic = "unstorable" if remark.is_about_order else remark.text
            self.store.warn_once((job.full_name, job.site), topic, remark.text)
        elif not _told.get(told := (self.store.local.folder, remark.text)):
            _told.set(told, True)
            tell(remark.text)

    def _published(self, segment: Segment, units: list[int]) -> None:
        self._segments += 1
        if self._segments == 1:
            earlier.describe(self.archive, self.job, self.call, self.notice)
        if self.keeps_window:
            self.plan.note(segment, units)
        elif self._segments % _MERGE_EVERY == 0:
            self._tidy()

    def _tidy(self) -> None:
        with contextlib.suppress(OSError):
            Archive(self.store, self.archive.key, self.job.full_name).tidy()

    def _note_replacement(self) -> None:
        notes.write(self.store, self.archive.key, notes.REPLACED, {"function": self.job.full_name})

    def salvage(self) -> None:
        """Store what can be stored, since the process is about to end."""
        if self._recorder:
            self._recorder.salvage()
        self.publisher.publish()

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        job, report = self.job, self.report
        with self._stack, inputs.unwatched():
            self.publisher.publish()
            if self._replaces:
                self._note_replacement()
            if self._superseded and not (error or report.refused or self.publisher.trouble):
                self.archive.remove(self._superseded)
            if self._segments:
                earlier.describe(self.archive, job, self.call, self.notice)
                self._tidy()
            if job.options.stateless:
                with contextlib.suppress(UnhashableError):
                    end = job.call()
                    earlier.origins.set(rows_key(end), self.archive.key.key)
                    self.has_vouched_for_changes = end.key != self.call.key
        for record in report.records:
            inputs.pass_up(record)
        if report.refused:
            tell(
                f"keep= refused {_counted(report.refused, job.noun)} of {job.name}, "
                "which will be computed again next time"
            )
        if isinstance(error, Exception) and not isinstance(error, Warning):
            error.add_note(self._note())

    def _note(self) -> str:
        job, stored = self.job, self.tally.reused + self.publisher.rows
        note = f"fingerprint: {_counted(stored, job.noun)} of {job.name} stored"
        if not stored or job.options.strict:
            return note
        has_state = self.report.has_state or bool(self.notice)
        offer = earlier.offer(self.archive.key, job.noun, has_state)
        return (
            f"{note}. If you edit the function and that leaves their results as they were, {offer}"
        )

    def log(self) -> None:
        """For a step that has no whole result, which would do this."""
        job, tally = self.job, self.tally
        name, is_hit = journal.name_of(job.name, job.site), tally.reused == tally.total
        if log.isEnabledFor(logging.INFO):
            outcome = "hit" if is_hit else "miss"
            log.info("%s", f"{outcome} {job.name} {self.archive.key.key} {tally.remark}".rstrip())
        if is_hit:
            journal.hit(name, tally.saved)
        else:
            new = f"{tally.total - tally.reused:,} of {tally.total:,} {job.noun}s are new"
            journal.miss(name, functools.partial(list, [new]), tally.saved)
        with inputs.unwatched():
            if tally.reused:
                self.store.local.count_hit(self.archive.key.group, job.full_name, tally.saved)
        if refusal := self.report.refusal:
            self.say(Remark(f"not reusing the {job.noun}s of {job.name}: {refusal}"))
        if trouble := self.publisher.trouble:
            self.say(Remark(f"cannot store the {job.noun}s of {job.name}: {trouble}"))


Progress = Callable[[int], object]  # is told how many more rows are done


def _computing_again(job: Job, change: Change) -> str:
    text = f"{job.name} computes {job.noun}s again because of {change.path} ({change.message})"
    if not os.path.isfile(change.path):
        return text
    return (
        f"{text}. If that is only a log, a scratch file or a name that they carry, "
        f"add ignore=[{inputs.pattern_for(change.path)!r}]"
    )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
