"""Works out which call or unit has added what to a count or a list.

While one runs alone, it has added whatever the variable has gained. Where several may overlap, the
statements that add are traced. Each then runs under a lock, and is credited to its own context.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from types import CodeType
from typing import Any, NamedTuple

from ..rules.reading import ABSENT
from . import totals
from .survey import Ident
from .tracing import Follower, followers
from .variables import Variable

# A number, the new items of a list, or a dict of the numbers that were added to a dict's items.
Amount = Any

_UNKNOWN: Any = object()
_INEXACT: Any = object()
_LONGEST_WAIT = 10  # seconds, for a statement that is itself waiting for another thread


class Contribution(Follower):
    """What one call or unit adds, with all that runs inside it."""

    def __init__(self, variables: Collection[Variable], may_overlap: bool) -> None:
        self._variables, self.is_traced = variables, may_overlap
        self.around = _contributions_here()
        self.added: dict[Ident, Amount] = {}
        self.doubted: set[Ident] = set()  # these grew meanwhile, by nobody knows whose doing
        self.inexact: set[Ident] = set()  # these changed in a way that no amount stands for
        # For numbers that only it has added to: their mark, and the amounts around it, before that.
        self.starts: dict[Ident, tuple[Any, list[Amount | None]]] = {}
        self.is_short = False  # an old entry has served it, and has added nothing

    def __enter__(self) -> Contribution:
        books = (_open_books(v.name).get(v.ident) for v in self._variables)
        if not self.is_traced and any(book and book.has_others(self.around) for book in books):
            self.is_traced = True
        for variable in self._variables:
            with _locked(variable.name):
                books_open = _open_books(variable.name)
                if book := books_open.get(variable.ident):
                    book.settle_unseen()
                else:
                    book = books_open[variable.ident] = _Book(variable)
                (book.traced if self.is_traced else book.untraced)[self] = None
                if self.is_traced and type(book.mark) is not _End:
                    outer = [copy.copy(each.added.get(variable.ident)) for each in self.around]
                    self.starts[variable.ident] = book.mark, outer
                    book.rewindable.add(self)
        super().__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        super().__exit__()
        self.is_traced = False
        for variable in self._variables:
            with _locked(variable.name):
                books_open = _open_books(variable.name)
                book = books_open[variable.ident]
                book.settle_unseen()
                book.traced.pop(self, None)
                book.rewindable.discard(self)
                book.untraced.pop(self, None)
                if not book.traced and not book.untraced:
                    books_open.pop(variable.ident).close()

    def take_back(self) -> None:
        """Once it has ended: undo its additions, also for the contributions around it."""
        for variable in self._variables:
            amount = self.added.pop(variable.ident, None)
            if type(amount) is list:
                self._remove(variable, amount)
            elif amount is not None and variable.ident in self.starts:
                self._rewind(variable)
            elif type(amount) is dict:
                add(variable, {key: -number for key, number in amount.items()})
            elif amount is not None:
                add(variable, -amount)

    def _rewind(self, variable: Variable) -> None:
        """Subtracting would not undo a NaN, or the rounding of a large amount."""
        mark, amounts = self.starts[variable.ident]
        with _adding(variable.name):
            if type(mark) is dict:
                dict.clear(variable.seen())
                dict.update(variable.seen(), {key: totals.plain(n) for key, n in mark.items()})
            else:
                variable.set(totals.plain(mark))
            for outer, amount in zip(self.around, amounts, strict=True):
                outer.added.pop(variable.ident, None)
                if amount is not None:
                    outer.added[variable.ident] = amount
            if book := _open_books(variable.name).get(variable.ident):
                book.take()

    def _remove(self, variable: Variable, items: list[Any]) -> None:
        with _adding(variable.name):
            _remove_latest(variable.seen(), items)
            for outer in self.around:
                _remove_latest(outer.added.get(variable.ident, []), items)
            if book := _open_books(variable.name).get(variable.ident):
                book.take()

    def credit(self, ident: Ident, amount: Amount) -> None:
        if amount is _UNKNOWN:
            self.doubted.add(ident)
        elif amount is _INEXACT:
            self.inexact.add(ident)
        elif type(amount) is list:
            self.added.setdefault(ident, []).extend(amount)
        elif type(amount) is dict:
            _add_items(self.added.setdefault(ident, {}), amount)
        else:
            self.added[ident] = self.added.get(ident, 0) + amount


class _Book:
    """One variable, for as long as a contribution is open on it."""

    def __init__(self, variable: Variable) -> None:
        self._variable = variable
        self._inherited = variable.seen() if variable.get() is ABSENT else ABSENT
        self.mark = self._converted(_mark_of(variable.seen()), totals.followed)
        self.traced: dict[Contribution, None] = {}
        self.rewindable: set[Contribution] = set()  # nothing else has added since these began
        self.untraced: dict[Contribution, None] = {}  # each lies within the one before

    def has_others(self, around: Collection[Contribution]) -> bool:
        ours = sum(
            contribution in self.traced or contribution in self.untraced for contribution in around
        )
        return len(self.traced) + len(self.untraced) > ours

    def settle(self) -> None:
        """What it has gained was added by the running code."""
        if (amount := self.take()) is not None:
            self._credit(here := _contributions_here(), amount)
            self._forget_starts(here)

    def settle_unseen(self) -> None:
        """What it has gained was added by code that nothing traced."""
        if (amount := self.take()) is None:
            return
        self._forget_starts(())
        alone = next(reversed(self.untraced), None)
        if alone:
            self._credit({*self.untraced, *alone.around}, amount)
        self._credit([a for a in self.traced if not alone or alone in a.around], _UNKNOWN)

    def _credit(self, contributions: Iterable[Contribution], amount: Amount) -> None:
        for contribution in contributions:
            if contribution in self.traced or contribution in self.untraced:
                contribution.credit(self._variable.ident, amount)

    def _forget_starts(self, adding: Collection[Contribution]) -> None:
        for contribution in self.rewindable.difference(adding):
            contribution.starts.pop(self._variable.ident, None)
        self.rewindable.intersection_update(adding)

    def take(self) -> Amount | None:
        """What it has gained since this was last asked."""
        value, old = self._variable.seen(), self.mark
        new = _mark_of(value)
        self.mark = self._converted(new, totals.followed)
        if type(old) is type(new) is _End:
            if new.length < old.length or (old.length and value[old.length - 1] is not old.last):
                return _UNKNOWN
            return value[old.length : new.length] or None
        try:
            if type(old) is type(new) is dict:
                moved = (key for key in new if new[key] is not old.get(key))
                gains = {key: totals.take_gain(old.get(key, 0), new[key]) for key in moved}
                gained = {key: 0 if gain is None else gain for key, gain in gains.items()}
                return (gained or None) if old.keys() <= new.keys() else _UNKNOWN
            return totals.take_gain(old, new)
        except totals.Inexact:
            return _INEXACT

    def close(self) -> None:
        self._converted(_mark_of(self._variable.seen()), totals.plain)

    def _converted(self, mark: Any, convert: Callable[[Any], Any]) -> Any:
        """Put equal numbers in the place of the variable's own, and return its mark then."""
        if type(mark) is dict:
            numbers = {k: new for k, old in mark.items() if (new := convert(old)) is not old}
            dict.update(self._variable.seen(), numbers)
            return mark | numbers if numbers else mark
        if (new := convert(mark)) is not mark:
            # A number that an object takes from its class stays the class's until it is added to.
            self._variable.set(ABSENT if new is self._inherited else new)
        return new


class _End(NamedTuple):
    length: int
    last: Any


def _mark_of(value: Any) -> Any:
    if type(value) is list:
        length = len(value)
        return _End(length, value[length - 1] if length else None)
    return dict(value) if issubclass(type(value), dict) else value


def _add_items(numbers: dict[Any, Any], amounts: dict[Any, Any]) -> None:
    for key, amount in amounts.items():
        numbers[key] = numbers.get(key, 0) + amount


def _remove_latest(items: list[Any], unwanted: list[Any]) -> None:
    """By identity, and from the end. Other code may have appended in between."""
    counts, left, others = collections.Counter(map(id, unwanted)), len(unwanted), []
    while left and items:
        if counts[id(item := items.pop())]:
            counts[id(item)] -= 1
            left -= 1
        else:
            others.append(item)
    items += reversed(others)


def add(variable: Variable, amount: Amount) -> None:
    """Add to a variable, as the running code might have."""
    with _adding(variable.name):
        value = variable.seen()
        if type(amount) is list:
            value.extend(amount)
        elif type(amount) is dict:
            _add_items(value, amount)
        else:
            variable.set(value + amount)


def can_add(variable: Variable, cls: type) -> bool:
    """Whether it takes an amount of this class."""
    value = variable.seen()
    return issubclass(type(value), cls) if cls in (list, dict) else totals.is_number(value)


def note_shortfall() -> None:
    """What is being served lacks its additions, and so will all that is built from it."""
    for contribution in _contributions_here():
        contribution.is_short = True


class AdditionProbe(NamedTuple):
    code: CodeType
    steps: range
    name: str
    is_wanted: bool = True
    must_finish: bool = True  # since it holds a lock

    def enter(self) -> contextlib.ExitStack:
        stack = contextlib.ExitStack()
        stack.enter_context(_adding(self.name))
        return stack

    def leave(self, token: contextlib.ExitStack, result: Any) -> None:
        token.close()


def _contributions_here() -> list[Contribution]:
    return [follower for follower in followers() if type(follower) is Contribution]


# Code knows an attribute only by its name, so all variables of one name share a lock.
_books: dict[str, dict[Ident, _Book]] = {}
_locks: dict[str, threading.RLock] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)


def _open_books(name: str) -> dict[Ident, _Book]:
    return _books.setdefault(name, {})


@contextlib.contextmanager
def _locked(name: str) -> Iterator[None]:
    lock = _locks.get(name) or _locks.setdefault(name, threading.RLock())
    while not lock.acquire(timeout=_LONGEST_WAIT):
        if _locks[name] is lock:
            _locks[name] = threading.RLock()
            for ident, book in list(_open_books(name).items()):
                for contribution in [*book.traced, *book.untraced]:
                    contribution.doubted.add(ident)
        lock = _locks[name]
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def _adding(name: str) -> Iterator[None]:
    with _locked(name):
        for book in list(_open_books(name).values()):
            book.settle_unseen()
        try:
            yield
        finally:
            for book in list(_open_books(name).values()):
                book.settle()
