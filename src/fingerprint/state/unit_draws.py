"""What each unit of a step draws from the global random generators."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from threading import get_ident, main_thread
from typing import Any

from ..report import Refusal
from . import draw_hooks, draw_records, ledger
from .draw_records import DRAWN, INCIDENTAL, SEEDED, Record
from .keyed import KeyedState
from .ledger import Account, Use, accounts, running_unit, settle


class UnitDraws:
    """`concurrent` says that units overlap, as tasks or in threads.

    Which of those draws first is up to the scheduler, so their unseeded draws never fit.
    """

    def __init__(self, keyed: KeyedState, concurrent: bool) -> None:
        self._keyed, self._concurrent = keyed, concurrent
        self._alone = Account()  # is used again while it stays blank, which is quicker

    def __enter__(self) -> UnitDraws:
        self._taps = draw_hooks.Taps(self._keyed.survey.functions, self._concurrent)
        return self

    def __exit__(self, *exception: Any) -> None:
        self._taps.remove()

    def begin(self) -> Any:
        settle()
        if self._concurrent and not _is_alone():
            account = Account(concurrent=True)
            account.parent = running_unit.get()
            running_unit.set(account)
        else:
            account = self._alone
            account.thread = get_ident()
        accounts.add(account)
        return account

    def end(self, token: Any) -> Record | None:
        settle()
        accounts.discard(token)
        if token.concurrent:
            return self._end_concurrent(token)
        if not token.usages:
            return None
        self._alone = Account()
        return draw_records.record_of(token) or None

    def _end_concurrent(self, token: Account) -> Record | None:
        running_unit.set(token.parent)
        if token.unexplained:
            raise Refusal(f"the global generator of {token.unexplained} moved while it ran")
        if not token.usages:
            return None
        # A task has the generator to itself until it waits. Threads that seed it race.
        is_task = asyncio._get_running_loop() is not None
        return draw_records.record_of(token, [Use.SEEDED] if is_task else []) or None

    def fits(self, records: Sequence[Record | None]) -> bool:
        found = [record for record in records if record]
        if self._concurrent and any(item[1] == DRAWN for record in found for item in record):
            return False
        return not draw_records.misfit(found)

    def repeat(self, record: Record | None) -> None:
        draw_records.repeat(record or ())

    def is_incidental(self, record: Record | None) -> bool:
        return all(item[1] == INCIDENTAL for item in record or ())

    def is_portable(self, record: Record | None) -> bool:
        """Whether it fits wherever the generators are."""
        return all(item[1] in (INCIDENTAL, SEEDED) for item in record or ())


def _is_alone() -> bool:
    """Whether this is neither a task nor a pool's thread, as in the worker of a process pool."""
    return asyncio._get_running_loop() is None and get_ident() == main_thread().ident


def drawn_in_a_fork(record: Record) -> None:
    """A unit drew from a copy of a generator, so the calls around depend on where it stands."""
    for library, use, *_ in record:
        if use not in (INCIDENTAL, SEEDED) and (twister := ledger.follow(library)):
            ledger.book(twister, lambda: None)


def positions() -> Any:
    """The states of the generators, for `rewind`."""
    draw_hooks.install()
    return ledger.positions()


rewind = ledger.rewind
