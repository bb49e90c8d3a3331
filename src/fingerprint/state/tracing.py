"""Has the probes run for some code, and for the tasks and threads that it hands work to."""

from __future__ import annotations

import concurrent.futures.thread
import contextlib
import contextvars
import functools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..inputs.taps import wrap
from .probes import Holder, Probe, by_code, changing

if sys.version_info >= (3, 12):
    from . import monitoring as _means
else:
    from . import trace_function as _means


class Follower(Holder):
    """Follows the code in its `with` block, and the tasks and threads that it hands work to."""

    def __enter__(self) -> Any:
        _followers.set((*_followers.get(), self))
        self._thread = _means.local.thread
        if self.is_traced:
            self._thread.hold(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _followers.set(tuple([other for other in _followers.get() if other is not self]))
        if self in self._thread.holders:
            self._thread.release(self)


_followers: contextvars.ContextVar[tuple[Follower, ...]]
_followers = contextvars.ContextVar("followers", default=())
followers = _followers.get


@contextlib.contextmanager
def probing(probes: Sequence[Probe]) -> Iterator[None]:
    with changing:
        for probe in probes:
            counts = by_code.setdefault(id(probe.code), {})
            counts[probe] = counts.get(probe, 0) + 1
            if counts[probe] == 1:
                _means.probes_changed(probe.code)
    try:
        yield
    finally:
        with changing:
            for probe in probes:
                counts = by_code[id(probe.code)]
                counts[probe] -= 1
                if not counts[probe]:
                    del counts[probe]
                if not counts:
                    del by_code[id(probe.code)]
                    _means.probes_changed(probe.code)


@contextlib.contextmanager
def following(around: tuple[Follower, ...]) -> Iterator[None]:
    """Code in this block works for these followers, which were entered elsewhere."""
    thread, traced = _means.local.thread, [follower for follower in around if follower.is_traced]
    token = _followers.set(around)
    for follower in traced:
        thread.hold(follower)
    try:
        yield
    finally:
        for follower in traced:
            thread.release(follower)
        _followers.reset(token)


def _carry(method: Callable[..., None], worker: Any, /, *args: Any, **kwargs: Any) -> None:
    """A new thread, or an executor's task, works for the followers of the code that makes it."""
    method(worker, *args, **kwargs)
    around = _followers.get()
    # An executor's own thread outlives the task that it was started for.
    if around and kwargs.get("target") is not concurrent.futures.thread._worker:
        run = worker.run

        def carried(*args: Any) -> Any:
            vars(worker).pop("run", None)  # or a cycle would keep it alive
            with following(around):
                return run(*args)

        worker.run = carried


@functools.cache
def follow_threads() -> None:
    wrap(concurrent.futures.thread._WorkItem, "__init__")(_carry)
    wrap(threading.Thread, "__init__")(_carry)
