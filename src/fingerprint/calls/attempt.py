"""One call's dealings with its store: look, wait for the lock, look again, compute, save."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import logging
import time
from collections.abc import Awaitable, Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from ..explain.result import Diff
from ..report import log
from ..store import limit, settings
from ..store.entry import lenders
from ..store.stores import Store
from ..store.turns import Turn
from . import inputs, journal, verifying, why
from .call import Call
from .lookup import Found, Fresh, Lookup, state_of
from .saving import Saving

MISS: Any = object()

# The calls that are being computed further up this stack.
_around: contextvars.ContextVar[tuple[Saving, ...]] = contextvars.ContextVar("around", default=())


class Policy(NamedTuple):
    """The options of a cached function that enter no key."""

    fresh: Fresh | None = None
    keep: Callable[[Any], object] | None = None
    subject: Hashable = None  # tells functions of one name apart, so that each gets its warnings


class Attempt:
    def __init__(
        self,
        store: Store,
        call: Call,
        function: str,
        refresh: bool = False,
        policy: Policy = Policy(),  # noqa: B008
    ) -> None:
        self.store, self.call, self.policy = store, call, policy
        self.refresh = refresh  # also set for a hit that is to be verified
        self.borrows = False  # whether the result may use the Arrow files of other entries
        self.defer_log = False  # if set, it counts as a hit unless `missed` is called
        self.remark = ""  # for the end of the line in the log
        self.stored = False
        self.seconds: float | None = None  # that the function takes
        self._lookup = Lookup(store, call, function, policy.fresh)
        self._verified_share = settings.verified_share()
        self._check: verifying.Check | None = None
        self._logged = False
        self._saved_seconds = 0.0

    @property
    def work(self) -> str | None:
        """While it computes: a folder for unfinished files, if the store can be written."""
        try:
            with inputs.unwatched():
                return self._turn.folder
        except OSError:
            return None

    def run(self, compute: Callable[[], Any]) -> Any:
        if found := self._look():
            return self._serve(found)
        turn = self._new_turn()
        for delay in turn.waits():
            time.sleep(delay)
        with turn:
            if found := self._look_again(turn):
                return self._serve(found)
            with self._computing():
                result = compute()
            return self._save(result)

    async def run_async(self, compute: Callable[[], Awaitable[Any]]) -> Any:
        # Other tasks must not change the state between its key and its use, or before it is saved.
        aside = _at_once if self.call.writes_state else _in_a_thread
        if found := await aside(self._look):
            return self._serve(found)
        turn = self._new_turn()
        for delay in turn.waits():
            await asyncio.sleep(delay)
        with turn:
            if found := await aside(self._look_again, turn):
                return self._serve(found)
            with self._computing():
                result = await compute()
            return await aside(self._save, result)

    def explain(self) -> Diff:
        """Why nothing stored would do."""
        with inputs.unwatched():
            return why.why_missed(self._lookup)

    def missed(self, lines: Iterable[str] = (), saved: float = 0.0) -> None:
        """Say that something is computed. `saved` is the time of the rows that are reused."""
        self._saved_seconds = saved
        if not self._logged and not self._check:
            self._log("miss")
            journal.miss(self.call.name, lambda: list(lines) or self._causes(), saved)

    def _causes(self) -> list[str]:
        return ["it was refreshed"] if self.refresh else why.lines(self.explain())

    def _log(self, outcome: str) -> None:
        self._logged = True
        if log.isEnabledFor(logging.INFO):
            remark = f" {self.remark}" if self.remark else ""
            log.info("%s %s %s%s", outcome, self.call.name, self.call.key, remark)

    def _new_turn(self) -> Turn:
        self._max_size = settings.max_size()  # a bad one is refused before anything is computed
        return Turn(self.store.local, self._lookup.address, self.call.name, inputs.locks_above())

    def _look(self) -> Found | None:
        if self.refresh:
            return None
        with inputs.unwatched():
            return self._take(self._lookup.local())

    def _look_again(self, turn: Turn) -> Found | None:
        self._turn = turn
        with inputs.unwatched():
            if not self.refresh:
                found = self._lookup.local(complain=True)
                if not found and self.store.remote and (work := self.work):
                    found = self._lookup.shared(work)
                    if found:
                        self._make_room(found)
                if found := self._take(found):
                    return found
            self._saving = Saving(self._lookup, turn, self.policy.subject, self.refresh)
            if not self.defer_log:
                self.missed()
        return None

    def _take(self, found: Found | None) -> Found | None:
        """Note the use of an entry, or choose to verify it."""
        if found is None:
            return None
        if self._verified_share and verifying.is_chosen(self._verified_share):
            stored = self.call.result_of(found.value, state_of(found.header))
            self._check = verifying.Check(self.call.name, stored)
            self.refresh = True
            return None
        self.store.local.touch(found.address, found.header)
        if self.store.remote:
            self.store.share(found.address)
        return found

    def _serve(self, found: Found) -> Any:
        header = found.header
        result = self.call.unpack(found.value, state_of(header))
        if "inputs" in header:
            inputs.pass_up(header["inputs"])
        if not header.get("watched") or header.get("used old"):
            for saving in _around.get():
                saving.used_old = True
        self.stored, self.seconds = True, header.get("seconds")
        self._hit(header["function"], self.seconds or 0.0)
        return result

    def _hit(self, function: str, saved: float) -> None:
        self._log("hit")
        if settings.setting(journal.JOURNAL):
            journal.hit(self.call.name, saved)
        self.store.local.count_hit(self._lookup.address.group, function, saved)

    @contextlib.contextmanager
    def _computing(self) -> Iterator[None]:
        token = _around.set((*_around.get(), self._saving))
        try:
            with self.call.running(), inputs.Watch(self.call) as self.watch:
                start = time.perf_counter()
                yield
                self.seconds = time.perf_counter() - start
        finally:
            _around.reset(token)

    def _save(self, result: Any) -> Any:
        """Store a result if that can be done, and return it in any case."""
        with inputs.unwatched():
            if self._check and result is not MISS and not self._check.agrees(result):
                self._log("miss")
                journal.miss(self.call.name, lambda: ["FINGERPRINT_VERIFY found another result"])
            if not self._logged:
                self._hit(self._lookup.function, self._saved_seconds)
            if result is MISS or not self._saving.is_wanted(result, self.policy.keep):
                return result
            seconds = (self.seconds or 0.0) + self._saved_seconds
            found = self._saving.save(result, self.watch, seconds, self.borrows)
            if found is None:
                return result
            self.stored = True
            self._make_room(found)
            return found.value

    def _make_room(self, added: Found) -> None:
        if self._max_size is not None:
            spare = {added.address, *lenders(added.header)}
            limit.enforce(self.store.local, self._max_size, spare)


async def _at_once(work: Callable[..., Any], *args: Any) -> Any:
    return work(*args)


async def _in_a_thread(work: Callable[..., Any], *args: Any) -> Any:
    """A cancelled caller waits for the thread, since that needs the lock and the folder."""
    with inputs.settings_here():  # the task copies the context now
        future = asyncio.ensure_future(asyncio.to_thread(work, *args))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.wait([future])
        raise
