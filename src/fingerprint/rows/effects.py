"""A unit's additions and draws, followed and repeated together.

`begin` and `end` are called in the unit's own thread or task, right around its function, also if
that raises. Other units may run meanwhile. What other code does between units, such as a stream's
consumer, belongs to none. A tracker's record is stored data: small, and of use in another process.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Container
from functools import partial
from typing import Any

from ..calls.call import Call
from ..report import Refusal
from ..state.unit_additions import UnitAdditions
from ..state.unit_draws import UnitDraws
from .jobs import Job, Work
from .parts import ADDED, DRAWN, Effects


class Trackers:
    def __init__(self, job: Job, call: Call, is_task: bool, warn: Callable[[str], None]) -> None:
        """An executor's task runs out of order, so only draws that fit anywhere are of use."""
        self._job, self._is_task, self._warn = job, is_task, warn
        concurrent = job.is_async or is_task
        self.additions = UnitAdditions(call.state, concurrent)
        self.draws = UnitDraws(call.state, concurrent)
        # By library, the record of a unit that depends on where its generator stood.
        self.unseeded: dict[str, Any] = {}
        self._stack = contextlib.ExitStack()
        # While a batch is put together from rows: the incidental draws of those that are reused.
        self._owed: list[Any] | None = None

    def __enter__(self) -> Trackers:
        self._stack.enter_context(self.additions)
        self._stack.enter_context(self.draws)
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.close()

    def begin(self) -> tuple[Any, Any]:
        self._owed = None  # the function makes its batch's own
        return self.additions.names and self.additions.begin(), self.draws.begin()

    def end(self, tokens: tuple[Any, Any], work: Work) -> Effects | None:
        """None if they are not known."""
        found: Effects = {}
        try:
            try:
                if tokens[0] and (added := self.additions.end(tokens[0], work.references)):
                    found[ADDED] = added
            finally:
                if drawn := self.draws.end(tokens[1]):
                    found[DRAWN], is_unseeded = drawn, self._is_unseeded(drawn)
        except Refusal as refusal:
            self._warn(str(refusal))
            return None
        return None if drawn and is_unseeded and self._is_task else found

    def _is_unseeded(self, record: Any) -> bool:
        if self.draws.is_portable(record):
            return False
        self.unseeded |= dict.fromkeys((library for library, *_ in record), record)
        return True

    def are_incidental(self, effects: Effects | None) -> bool:
        assert effects
        return ADDED not in effects and self.draws.is_incidental(effects[DRAWN])

    def fit(self, effects: Collection[Effects], covered: Container[str] = ()) -> bool:
        """`covered` are the counts and lists that the units' link writes."""
        added = [each[ADDED] for each in effects if ADDED in each]
        drawn = [each[DRAWN] for each in effects if DRAWN in each]
        try:
            if added and not self.additions.fits(added, covered):
                return False
        except Refusal as refusal:
            self._warn(str(refusal))
            return False
        return not drawn or self.draws.fits(drawn)

    def repeat(self, effects: dict[int, Effects], covered: Container[str]) -> None:
        """They go by unit."""
        last = None
        for unit, each in effects.items():
            if each is last:  # the rows of one batch share it
                continue
            last = each
            if ADDED in each:
                self.additions.repeat(each[ADDED], covered, partial(self._job.item_at, unit))
            if DRAWN in each and self._owed is not None and self.are_incidental(each):
                self._owed = [each[DRAWN]]
            elif DRAWN in each:
                self._is_unseeded(each[DRAWN])
                self.draws.repeat(each[DRAWN])

    def begin_batch(self) -> None:
        """An incidental draw is made once for a batch, whichever batches its rows came from."""
        self._owed = []

    def end_batch(self) -> None:
        owed, self._owed = self._owed, None
        for record in owed or ():
            self.draws.repeat(record)
