"""Carries a watch into the threads, tasks and processes that a call starts or gives work to."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from ..runs import Run
from ..tables import ById
from .callers import caller_of, running_sites
from .context import Listeners, by_thread, chosen, current, live, still_running, unwatched
from .entries import on_entry
from .events import Site
from .reporting import sites_above
from .spools import Relay
from .taps import wrap

# For each call, the path of its spool and its locks.
Tickets = list[tuple[str, frozenset[str]]]


def delegating() -> Listeners:
    """The calls on whose behalf work is being handed over, if it may be about their data."""
    if listeners := current():
        with unwatched():
            if caller_of(sys._getframe()):
                return listeners
    return ()


def _tickets(listeners: Listeners) -> Tickets:
    with unwatched():
        spools = [(listener.spool(), listener.locks) for listener in still_running(listeners)]
    return [(path, locks) for path, locks in spools if path]


class Carried:
    """A function that is watched wherever it runs. It may be pickled to another process."""

    def __init__(self, function: Callable[..., Any], listeners: Listeners) -> None:
        self.function, self.listeners = function, listeners
        self.tickets: Tickets = []
        self.sites: frozenset[Site] = frozenset()
        if any(listener.wants_sites for listener in listeners):
            self.sites = running_sites() | sites_above.get()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        relays = _relays(self.tickets)
        token = sites_above.set(self.sites)
        try:
            with Run(relays or self.listeners):
                return self.function(*args, **kwargs)
        finally:
            sites_above.reset(token)
            live.difference_update(relays)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"listeners": (), "tickets": self.tickets or _tickets(self.listeners)}


# What a process must do before it can be watched. The module that installs the hooks fills it.
preparations: list[Callable[[], None]] = []


def _relays(tickets: Tickets) -> Listeners:
    for prepare in preparations if tickets else ():
        prepare()
    return tuple(Relay(*ticket) for ticket in tickets)


def _submit(method: Callable[..., Any], pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    """For any method that takes a function first."""
    listeners = delegating()
    in_threads = "Thread" in method.__qualname__ or type(pool).__name__ == "ThreadPool"
    # A pool's threads may have been started by a call that has nothing to do with this work.
    if (listeners or in_threads) and "Interpreter" not in type(pool).__name__:
        if args:
            args = (Carried(args[0], listeners), *args[1:])
        elif "func" in kwargs:
            kwargs["func"] = Carried(kwargs["func"], listeners)
    return method(pool, *args, **kwargs)


def follow_executor(cls: type) -> None:
    wrap(cls, "submit")(_submit)


def follow_pool(module: Any) -> None:
    for name in ("apply_async", "_map_async", "imap", "imap_unordered"):
        wrap(module.Pool, name)(_submit)


class _Inheritance:
    """Put on a process object, so that a spawned process is watched once it has unpickled that."""

    def __init__(self, listeners: Listeners) -> None:
        self.listeners = listeners

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (_tickets(self.listeners),)


def _inherit(tickets: Tickets) -> None:
    relays = _relays(tickets)
    Run(relays).__enter__()  # for as long as the process lives


def follow_processes(module: Any) -> None:
    @wrap(module.BaseProcess, "start")
    def start(method: Callable[..., Any], process: Any) -> Any:
        if listeners := delegating():
            process._fingerprint = _Inheritance(listeners)
        try:
            return method(process)
        finally:
            vars(process).pop("_fingerprint", None)


_forking = threading.local()


def _before_fork() -> None:
    _forking.tickets = _tickets(delegating()) if live else []


def _after_fork() -> None:
    live.clear()  # they are copies, which nobody will ask
    if chosen() or _forking.tickets:
        _inherit(_forking.tickets)


def _thread_starting(frame: FrameType) -> None:
    if live and (listeners := delegating()):
        by_thread.set(frame.f_locals["self"], listeners)


_feeders: ById[Listeners] = ById()


def follow_queues(*classes: type) -> None:
    """A thread or task that was there before a call works for it once it takes what it put."""
    for cls in classes:
        on_entry(vars(cls).get("_put"), _putting)
        on_entry(vars(cls).get("_get"), _getting)


def _putting(frame: FrameType) -> None:
    if live and (listeners := current()):
        queue = frame.f_locals["self"]
        _feeders.set(queue, tuple({*still_running(_feeders.get(queue) or ()), *listeners}))


def _getting(frame: FrameType) -> None:
    if live and (feeders := _feeders.get(frame.f_locals["self"])) and not current():
        if frame.f_globals["__name__"].startswith("asyncio"):
            Run(feeders).__enter__()  # for as long as the task lives
        elif threading.current_thread() is not threading.main_thread():
            by_thread.set(threading.current_thread(), feeders)


def install() -> None:
    on_entry(threading.Thread.start, _thread_starting)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
