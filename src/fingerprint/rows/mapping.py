"""`map` and `imap`."""

from __future__ import annotations

import asyncio
import builtins
import dataclasses
import functools
import itertools
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, Unpack, overload

import numpy as np
from tqdm.auto import tqdm  # type: ignore[import-untyped, unused-ignore]

from .. import inputs
from ..report import tell
from ..store.stores import disabled
from . import copies, earlier
from .items import ItemJob, ItemWindow, ItemWork
from .loops import Loop
from .options import Given, checked, part_of
from .parts import DIGEST
from .passes import Pass
from .recorder import Recorder

T = TypeVar("T")
R = TypeVar("R")
_QUIET_SECONDS = 2.0
_FIRST_AHEAD, _MOST_AHEAD = 64, 8192  # calls that an executor is given at a time


class _Given(Given, total=False):
    concurrency: int
    desc: str | None


@overload
def map(
    function: Callable[[T], Awaitable[R]],
    items: Iterable[T],
    /,
    *,
    batch_size: None = None,
    **options: Unpack[_Given],
) -> list[R]: ...
@overload
def map(
    function: Callable[[T], R],
    items: Iterable[T],
    /,
    *,
    batch_size: None = None,
    **options: Unpack[_Given],
) -> list[R]: ...
@overload
def map(
    function: Callable[[list[T]], Awaitable[Iterable[R]] | Iterable[R]],
    items: Iterable[T],
    /,
    *,
    batch_size: int,
    **options: Unpack[_Given],
) -> list[R]: ...
def map(function: Any, items: Iterable[Any], /, **options: Any) -> list[Any]:
    """What `list(map(function, items))` returns. Only items that are not stored are computed.

    batch_size: the function takes a list of up to so many items, and returns a result for each.
    concurrency: how many calls of an async function run at once. By default 64.
    desc: the words on the progress bar.

    The other options are those of a dataset step: `store`, `ignore`, `depends`, `version`,
    `expires`, `keep`, `rowwise`, `stateless`, `reuse`, `shard` and `executor`.
    """
    mapping = _Mapping(function, items, **options)
    # An iterator may depend on what the function has done, as `os.walk` does.
    is_lazy = not isinstance(items, Sized) and mapping.executor is None and not mapping.job.is_async
    return list(mapping.results(is_lazy))


@overload
def imap(
    function: Callable[[T], Awaitable[R]],
    items: Iterable[T],
    /,
    *,
    batch_size: None = None,
    **options: Unpack[_Given],
) -> Iterator[R]: ...
@overload
def imap(
    function: Callable[[T], R],
    items: Iterable[T],
    /,
    *,
    batch_size: None = None,
    **options: Unpack[_Given],
) -> Iterator[R]: ...
@overload
def imap(
    function: Callable[[list[T]], Awaitable[Iterable[R]] | Iterable[R]],
    items: Iterable[T],
    /,
    *,
    batch_size: int,
    **options: Unpack[_Given],
) -> Iterator[R]: ...
def imap(function: Any, items: Iterable[Any], /, **options: Any) -> Iterator[Any]:
    """The lazy form of `map`, for inputs of any length.

    It works ahead of its consumer only by the rest of a batch, by the `concurrency` of an async
    function, or to keep an executor busy.
    """
    return _Mapping(function, items, **options).results(is_lazy=True)


class _Mapping:
    def __init__(
        self,
        function: Any,
        items: Iterable[Any],
        /,
        batch_size: int | None = None,
        concurrency: int = 64,
        desc: str | None = None,
        **given: Any,
    ) -> None:
        if not callable(function):
            raise TypeError(f"the function comes first, and then the items; {_a(function)} is none")
        for name, number in ("batch_size", batch_size), ("concurrency", concurrency):
            if (name, number) != ("batch_size", None) and not _is_positive(number):
                raise ValueError(f"{name}= takes a whole number from 1 up, not {number!r}")
        options = checked(given)  # type: ignore[arg-type]
        options = dataclasses.replace(options, rowwise=options.rowwise and bool(batch_size))
        self.job = ItemJob(function, options, batch_size and int(batch_size), int(concurrency))
        self.executor, self._description = options.executor, desc or self.job.name
        if isinstance(self.executor, ThreadPoolExecutor):
            self.job.ready = {}
        self._total = len(items) if isinstance(items, Sized) else None
        self._items, self._start = iter(items), 0
        self._copies, self._has_told = copies.Copies(), False
        self._earlier: list[Any] = []  # the items of the shards before this one
        if options.shard:
            everything = list(self._items)
            part = part_of(len(everything), options.shard, batch_size or 1)
            self._earlier, self._start, self._total = (
                everything[: part.start],
                part.start,
                len(part),
            )
            self._items = iter(everything[part.start : part.stop])

    def results(self, is_lazy: bool) -> Iterator[Any]:
        job = self.job
        bar = tqdm(total=self._total, desc=self._description, unit=" items", delay=_QUIET_SECONDS)
        if disabled():
            with bar, Loop(job.concurrency) as loop:
                for items in self._windows(is_lazy):
                    yield from self._uncached(loop, items, bar)
            return
        if job.options.reuse:
            with inputs.unwatched():
                earlier.take_over(job)
        if self._earlier:
            self._window(self._earlier, 0, is_all=False)
        # The loop ends first, since that cancels the calls that are still running.
        with bar, Pass(job, self.executor, is_lazy) as current, Loop(job.concurrency) as loop:
            start = self._start
            for items in self._windows(is_lazy):
                window = self._window(items, start, is_all=not is_lazy and not start)
                with current.window(window, bar.update) as recorder:
                    call = functools.partial(self._call, recorder, bar)
                    results = loop.run(window.works(), call, job.is_async)
                yield from itertools.chain.from_iterable(results) if job.batch_size else results
                if job.ready:
                    job.ready.clear()
                if window.error:
                    raise window.error
                start += len(items)

    def _windows(self, is_lazy: bool) -> Iterator[list[Any]]:
        job = self.job
        calls = job.concurrency if job.is_async else 1
        if self.executor is not None:
            calls = max(calls, _FIRST_AHEAD)
        while items := list(
            itertools.islice(self._items, calls * (job.batch_size or 1) if is_lazy else None)
        ):
            yield items
            if self.executor is not None:
                calls = max(calls, min(2 * calls, _MOST_AHEAD))

    def _window(self, items: list[Any], start: int, is_all: bool) -> ItemWindow:
        window = self.job.window = ItemWindow(self.job, items, start)
        window.sends_copies = not isinstance(self.executor, ThreadPoolExecutor)
        digests = window.unnumbered()
        if is_all:
            array = np.frombuffer(bytearray().join(digests), DIGEST)
            window.number(copies.numbered(array).tobytes())
        else:
            window.number(b"".join(builtins.map(self._copies.numbered, digests)))
        return window

    def _call(self, recorder: Recorder, bar: Any, work: ItemWork) -> Any:
        if self.executor is None:
            bar.update(work.rows)
        ready, plan = self.job.ready, recorder.plan
        if ready and plan and all(u in ready and not plan.has(u) for u in work.units):
            result = work.decode([b""] * len(work.units))  # a thread's, which cannot be stored
            return asyncio.sleep(0, result) if self.job.is_async else result
        if self.job.has_edited and not work.is_current():
            if not self._has_told:
                self._has_told = True
                tell(
                    f"{self.job.name} computes some items on every run, since it has edited them "
                    "before their turn, as when one object is in the list twice. Give it copies"
                )
            return work.call()
        return recorder.run_async(work) if self.job.is_async else recorder.run(work)

    def _uncached(self, loop: Loop, items: list[Any], bar: Any) -> Iterable[Any]:
        job, size = self.job, self.job.batch_size or 1
        batches = (items[at : at + size] for at in range(0, len(items), size))

        def call(batch: list[Any]) -> Any:
            bar.update(len(batch))
            return ItemWork(job, (), batch, [], ()).call()

        results = loop.run(batches, call, job.is_async)
        return itertools.chain.from_iterable(results) if job.batch_size else results


def _is_positive(number: Any) -> bool:
    return isinstance(number, (int, np.integer)) and not isinstance(number, bool) and number > 0


def _a(value: Any) -> str:
    return f"a {type(value).__name__}"
