"""Who moved the global generators, and how.

Each running call or unit has an account. A hook settles the accounts before and after what it sees,
so every movement is booked once: to its maker if a hook saw it, and otherwise to all that are open.
"""

from __future__ import annotations

import contextvars
import enum
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ..inputs.context import Listener, chosen, current
from ..rules.generators import global_generators
from .twisters import Twister, twister_of

Draws = tuple[str, tuple[Any, ...], int]  # a function's name, its arguments, and how many calls


class Use(enum.Enum):
    INCIDENTAL = "incidental"  # no value depends on the generator
    SEEDED = "seeded"  # none depends on where it started
    DRAWN = "drawn"
    MIXED = "mixed"  # values also depend on when other code drew


@dataclass(slots=True)
class Usage:
    """What one account did with one generator."""

    use: Use
    start: bytes
    end: bytes
    draws: list[Draws] = field(default_factory=list)  # the incidental ones
    seed: Any = None  # the last one, if it is short enough to keep
    was_set: bool = False  # to a state that may have been read from it earlier

    def is_independent(self, state: bytes) -> bool:
        """Whether no value so far depends on where the generator started. It is now at `state`."""
        if self.use is Use.SEEDED:
            return not self.was_set or state == self.start
        return self.use is Use.INCIDENTAL


class Account:
    """`concurrent` says that it overlaps with others, so that it takes only what is surely its."""

    __slots__ = ("concurrent", "parent", "thread", "unexplained", "usages", "watch")

    def __init__(self, concurrent: bool = False) -> None:
        self.concurrent, self.thread = concurrent, threading.get_ident()
        self.usages: dict[str, Usage] = {}
        self.unexplained = ""  # a generator that moved while a concurrent account was open
        self.parent: Account | None = None  # the concurrent one around it
        self.watch: Listener | None = None  # if only the code under it is its own

    def drew(self, library: str, before: bytes, after: bytes) -> None:
        usage = self._usage(library, before)
        if usage.end != before:
            usage.use = Use.MIXED
        elif usage.use is Use.INCIDENTAL:
            usage.use = Use.DRAWN
        usage.end = after

    def drew_incidentally(self, library: str, before: bytes, after: bytes, draws: Draws) -> None:
        usage = self._usage(library, before)
        if usage.use is Use.INCIDENTAL:
            if usage.draws and usage.draws[-1][:2] == draws[:2]:
                draws = *draws[:2], usage.draws.pop()[2] + draws[2]
            usage.draws.append(draws)
        if usage.end == before:
            usage.end = after

    def seeds(self, library: str, state: bytes, seed: Any) -> None:
        usage = self._usage(library, state)
        if usage.is_independent(state):
            self.usages[library] = Usage(Use.SEEDED, usage.start, state, seed=seed)
        elif usage.use is Use.SEEDED:
            usage.use = Use.DRAWN

    def sets(self, library: str, state: bytes) -> None:
        usage = self._usage(library, state)
        if usage.use is Use.SEEDED and usage.was_set:
            usage.use = Use.DRAWN
        self.drew(library, state, state)
        usage.was_set = True

    def _usage(self, library: str, state: bytes) -> Usage:
        if library not in self.usages:
            self.usages[library] = Usage(Use.INCIDENTAL, state, state)
        return self.usages[library]


twisters: dict[str, Twister] = {}
# Those of all the twisters, so that one comparison shows that none has moved.
_views: list[list[Any]] = []
_copies: list[list[Any]] = []
accounts: set[Account] = set()  # the open ones
running_unit: contextvars.ContextVar[Account | None] = contextvars.ContextVar("unit", default=None)
lock = threading.RLock()


def _unlock() -> None:
    lock._at_fork_reinit()  # type: ignore[attr-defined]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock)


def follow(library: str) -> Twister | None:
    """None if the library is not loaded."""
    if library not in twisters and (generator := global_generators().get(library)) is not None:
        twister = twister_of(library, generator)
        with lock:
            if twisters.setdefault(library, twister) is twister:
                _views.append(twister.views)
                _copies.append(twister.copies)
    return twisters.get(library)


def settle() -> None:
    """Book what no hook has seen."""
    if _copies != _views:
        with lock:
            for twister in twisters.values():
                if twister.copies != twister.views:
                    _settle(twister)


def _settle(twister: Twister) -> bytes:
    state = twister.read()
    if state != twister.last:
        for account in tuple(accounts):
            if account.concurrent:
                account.unexplained = twister.library
            else:
                account.drew(twister.library, twister.last, state)
    twister.remember(state)  # only now, or an account could close before it is told
    return state


def _concerned() -> Iterator[Account]:
    """The open accounts, without the concurrent ones that the running code is no part of."""
    around, account = set(), running_unit.get()
    while account:
        around.add(account)
        account = account.parent
    return (account for account in tuple(accounts) if not account.concurrent or account in around)


def _is_within(account: Account) -> bool:
    if account.watch is None or chosen() == ():
        return True
    listeners = list(current())
    while listeners and account.watch not in listeners:
        listeners = [parent for listener in listeners for parent in listener.parents]
    return bool(listeners)


def book(twister: Twister, work: Callable[[], Any], incidental: Draws | None = None) -> Any:
    """Call a function that moves the generator, on behalf of the running code."""
    with lock:
        _settle(twister)
        try:
            return work()
        finally:
            _book(twister, incidental)


def _book(twister: Twister, incidental: Draws | None) -> None:
    before, after = twister.last, twister.read()
    for account in _concerned():
        if not incidental:
            account.drew(twister.library, before, after)
        elif _is_within(account):
            account.drew_incidentally(twister.library, before, after, incidental)
    twister.remember(after)


def seeding(twister: Twister, seed: Any) -> None:
    """The running code is about to seed the generator. `seed` is None if it cannot be kept."""
    with lock:
        state = _settle(twister)
        for account in _concerned():
            # Another thread's seed decides nothing, since it is not known when it comes.
            if account.thread == threading.get_ident() and _is_within(account):
                account.seeds(twister.library, state, seed)
            else:
                account.drew(twister.library, state, state)


def setting(twister: Twister) -> None:
    """The running code is about to set the generator's state."""
    with lock:
        state = _settle(twister)
        for account in _concerned():
            account.sets(twister.library, state)


Positions = tuple[dict[str, bytes], dict[Account, dict[str, Usage]]]


def positions() -> Positions:
    with lock:
        states = {library: _settle(twister) for library, twister in twisters.items()}
        sequential = [account for account in tuple(accounts) if not account.concurrent]
        return states, {account: _copied(account.usages) for account in sequential}


def rewind(earlier: Positions) -> None:
    """Put the generators back. The calls around this code forget what was drawn meanwhile."""
    states, usages = earlier
    with lock:
        settle()
        for library, state in states.items():
            if twisters[library].is_known:
                twisters[library].write(state)
                twisters[library].remember(twisters[library].read())
                for account, then in usages.items():
                    account.usages.pop(library, None)
                    if library in then:
                        account.usages[library] = _copied(then)[library]


def _copied(usages: dict[str, Usage]) -> dict[str, Usage]:
    return {library: replace(usage, draws=usage.draws[:]) for library, usage in usages.items()}
