"""One call's dealings with its store: look, wait for the lock, look again, compute, save."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, NamedTuple

from .. import inputs, runs
from ..explain.result import Diff
from ..report import from_this_line, log
from ..store import settings
from ..store.entry import Header
from ..store.turns import Turn
from . import journal, verifying, why
from .lookup import Found, Lookup
from .saving import Saving
from .trace import Computed, Trace


class Served(NamedTuple):
    value: Any
    header: Header | None  # of its entry, or None if it is not stored
    seconds: float | None  # that the function takes


class Attempt:
    def __init__(self, lookup: Lookup, refresh: bool = False, key_seconds: float = 0.0) -> None:
        self.store, self.call, self.key_seconds = lookup.store, lookup.call, key_seconds
        self.refresh = refresh  # also set for a hit that is to be verified
        self._lookup = lookup
        self._verified_share = settings.verified_share()
        self._check: verifying.Check | None = None
        self._logged = False

    @property
    def work(self) -> str | None:
        """While it computes: a folder for unfinished files, if the store can be written."""
        try:
            with inputs.unwatched():
                return self._turn.folder
        except OSError:
            return None

    @property
    def _title(self) -> str:
        return journal.name_of(self.call.name, self._lookup.policy.subject)

    def run(self, compute: Callable[[], Computed]) -> Served:
        if found := self._look():
            return self._serve(found)
        for delay in self._waits():
            time.sleep(delay)
        with self._turn:
            if found := self._look_again():
                return self._serve(found)
            with self._watching() as run, run:
                computed = compute()
            return self._save(computed)

    async def run_async(self, compute: Callable[[], Awaitable[Any]]) -> Served:
        if found := await self.aside(self._look):
            return self._serve(found)
        for delay in self._waits():
            await asyncio.sleep(delay)
        with self._turn:
            if found := await self.aside(self._look_again):
                return self._serve(found)
            with self._watching() as run, run:
                computed = Computed(await compute())
            served: Served = await self.aside(self._save, computed)
            return served

    async def aside(self, work: Callable[..., Any], *args: Any) -> Any:
        """Do work on the store without holding up the loop, where that is safe."""
        # Other tasks must not change the state between its key and its use, or before it is saved.
        return work(*args) if self.call.writes_state else await _in_a_thread(work, *args)

    def explain(self) -> Diff:
        """Why nothing stored would do."""
        with inputs.unwatched():
            return why.why_missed(self._lookup)

    def missed(self, lines: Iterable[str] = (), saved: float = 0.0, remark: str = "") -> None:
        """Say that something is computed. `saved` is the time of the rows that are reused."""
        if not self._logged and not self._check:
            self._log("miss", remark)
            journal.miss(self._title, lambda: list(lines) or self._causes(), saved)

    def _causes(self) -> list[str]:
        return ["it was refreshed"] if self.refresh else why.lines(self.explain())

    def _log(self, outcome: str, remark: str = "") -> None:
        self._logged = True
        if log.isEnabledFor(logging.INFO):
            log.info("%s %s %s%s", outcome, self.call.name, self.call.key, remark and f" {remark}")

    def _waits(self) -> Iterator[float]:
        settings.max_size()  # a bad one is refused before anything is computed
        address = self._lookup.address
        self._turn = Turn(self.store.local, address, self.call.name, inputs.locks_above())
        return self._turn.waits()

    def _look(self) -> Found | None:
        if self.refresh:
            return None
        with inputs.unwatched():
            return self._take(self._lookup.local())

    def _look_again(self) -> Found | None:
        with inputs.unwatched():
            if not self.refresh:
                found = self._lookup.local(complain=True)
                if not found and self.store.remote and (work := self.work):
                    found = self._lookup.shared(work)
                    if found:
                        self.store.make_room(found.address, found.header)
                if found := self._take(found):
                    return found
            self._saving = Saving(self._lookup, self.refresh)
            if not self._lookup.policy.logs_its_miss:
                self.missed()
        return None

    def _take(self, found: Found | None) -> Found | None:
        """Note the use of an entry, or choose to verify it."""
        if found is None:
            return None
        if self._verified_share and verifying.is_chosen(self._verified_share):
            self._check = self._check_of(found)
            self.refresh = True
            return None
        self.store.local.touch(found.address, found.header)
        if self.store.remote:
            self.store.share(found.address)
        return found

    def _check_of(self, found: Found) -> verifying.Check:
        stored = self.call.result_of(found.value, Trace(found.header).state)
        return verifying.Check(self.call.name, stored)

    def _serve(self, found: Found) -> Served:
        header, trace = found.header, Trace(found.header)
        result = self.call.unpack(found.value, trace.state)
        inputs.pass_up(trace.inputs)
        if trace.state is None or header.get("used old"):
            for run in runs.around():
                run.used_old = True
        self._hit(header["function"], header.get("seconds") or 0.0)
        return Served(result, header, header.get("seconds"))

    def _hit(self, function: str, saved: float, remark: str = "") -> None:
        self._log("hit", remark)
        if settings.setting(journal.JOURNAL):
            journal.hit(self._title, saved)
        self.store.local.count_hit(self._lookup.address.group, function, saved)

    @contextlib.contextmanager
    def _watching(self) -> Iterator[runs.Run]:
        """Gives the run in which to call the function."""
        lock = self._turn.lock_name
        with self.call.running() as outcome, inputs.Watch(self.call, lock) as self._watch:
            run = runs.Run((self._watch,), lock, outcome and outcome.interval)
            if outcome:
                outcome.draws.only_under(self._watch)
            start = time.perf_counter()
            yield run
            self._facts: Header = {"seconds": time.perf_counter() - start}
        if run.used_old:
            self._facts["used old"] = True

    def _save(self, computed: Computed) -> Served:
        """Store a result if that can be done, and return it in any case."""
        seconds, found = self._facts["seconds"], None
        with inputs.unwatched():
            if self._check and computed.is_whole and not self._check.agrees(computed.value):
                self._log("miss")
                journal.miss(self._title, lambda: ["FINGERPRINT_VERIFY found another result"])
            if not self._logged:
                self._hit(self._lookup.function, computed.saved, computed.remark)
            keep = self._lookup.policy.keep
            if computed.is_whole and self._saving.is_wanted(computed.value, keep):
                facts = self._facts | {"seconds": seconds + computed.saved}
                found = self._saving.save(computed, self._watch, facts, self._turn)
            if found is None:
                return Served(computed.value, None, seconds)
            self.store.make_room(found.address, found.header)
            return Served(found.value, found.header, seconds)


async def _in_a_thread(work: Callable[..., Any], *args: Any) -> Any:
    """A cancelled caller waits for the thread, since that needs the lock and the folder."""
    with inputs.settings_here(), from_this_line():  # the task copies the context now
        future = asyncio.ensure_future(asyncio.to_thread(work, *args))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.wait([future])
        raise
