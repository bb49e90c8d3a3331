"""Looks at the state now and then, and sends the finished units as what that shows them to be.

Units after which the state is as the step found it are free: they serve in any order. Otherwise
they make a link of the chain if they can. Any others serve only with `stateless=True`.
"""

from __future__ import annotations

import time

from ..report import Refusal
from .chain import Chain, Level
from .parts import Send
from .pending import Pending
from .reads import Reads
from .signals import signals

_EARLY_UNITS, _CHEAP = 100, 0.005
_SHORTEST, _LONGEST = 0.5, 2.0
_FOUND_LATE = Refusal(
    "it changed its state after some rows had been run out of order, so they may be wrong",
    "run it again with load_from_cache_file=False",
)


class Checks:
    def __init__(self, chain: Chain, pending: Pending, reads: Reads, send: Send) -> None:
        self._chain, self._pending, self._reads, self._send = chain, pending, reads, send
        self.due = 0.0  # when the next one is, so that they take a small share of the time
        self.slow = 0.0  # a unit that takes this long is followed by one at once
        self.is_brisk = False  # other code may change the state too
        self.refusal: Refusal | None = None
        self._spent = self._last_taken = 0.0
        self._started = time.monotonic()

    def can_afford(self, seconds: float = 0.5, share: float = 0.1) -> bool:
        return self._spent < seconds + share * (time.monotonic() - self._started)

    def check(self, is_last: bool = False) -> None:
        """Does nothing unless a unit has run since the last one."""
        pending, chain = self._pending, self._chain
        must_wait = pending.running and not is_last  # a link ends only where no unit is running
        if not pending.begun or (must_wait and chain.level is Level.IN_ORDER):
            return
        with signals.undisturbed():
            start = time.thread_time()
            changed = chain.is_followed and chain.has_changed()
            if changed and must_wait:
                return chain.keep_order()
            if changed:
                self._blame()
            is_free = chain.is_followed and not changed and chain.level is Level.ANY_ORDER
            is_whole, lent = pending.is_whole(), pending.lent
            finished = pending.take(self._reads.carried)
            if chain.is_followed and not is_free:
                link = finished.part if finished and is_whole else None
                chain.close_link(link, lent, changed, self._reads.variables)
            self._pace(start, pending.total)
            if finished:
                finished.part.vouched = not (is_free or finished.part.start)
                self._send(finished)

    def _blame(self) -> None:
        """A change may not be the doing of the pending units alone."""
        pending = self._pending
        if pending.is_mixed and not self._chain.glance.sees_a_change():
            return self.give_up()
        if pending.has_skipped:
            self.refusal = _FOUND_LATE
        pending.is_torn |= pending.is_mixed or pending.has_skipped

    def give_up(self) -> None:
        """The state has changed at some unknown time, so no key fits the units any more."""
        self._pending.close()
        names = ", ".join(self._chain.call.written())
        self._chain.stop_reusing(f"{names} changed some time before that could be checked")

    def is_unchanged(self, units: int) -> bool:
        """A check for when other code may have changed the state. It makes no link."""
        start = time.thread_time()
        if self._chain.has_changed():
            return False
        self._pace(start, units)
        if finished := self._pending.take(self._reads.carried):
            finished.part.vouched = self._chain.level is not Level.ANY_ORDER
            self._send(finished)
        return True

    def salvage(self) -> None:
        """Send what can be sent, although a unit or other code may be running."""
        if not self._chain.is_followed:
            self.check(is_last=True)
        elif self._pending.begun and not self.is_unchanged(self._pending.total):
            self._pending.drop()

    def _pace(self, start: float, units: int) -> None:
        """Costs go by the thread's own time, which a busy machine does not stretch.

        One slow check may be the garbage collector's doing, so it takes two to slow the pace.
        """
        taken = time.thread_time() - start
        cost, self._last_taken = min(taken, self._last_taken), taken
        self._spent, self.slow = self._spent + cost, max(10 * cost, _CHEAP)
        is_often = self.is_brisk or self._chain.level is Level.IN_ORDER
        is_early = units < _EARLY_UNITS and self._spent < _CHEAP * _EARLY_UNITS
        if is_early and (cost < _CHEAP or is_often):
            pause = 0.0
        elif is_often:
            pause = 10 * cost
        else:  # it then decides little more than how much a killed process loses
            pause = max(10 * cost, min(max(50 * cost, _SHORTEST), _LONGEST))
        self.due = time.monotonic() + pause
