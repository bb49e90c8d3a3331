"""A step on an `IterableDataset`.

The library runs the step itself, with a stand-in for the function. So it alone decides which rows
come in which order, and what a `state_dict` holds. A wrapper around its step sees each pass begin
and end, and tells the stand-in which pass is calling.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import copy
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from datasets import IterableDataset
from datasets.iterable_dataset import _BaseExamplesIterable

from .. import inputs
from ..hashing.errors import UnhashableError
from ..hashing.node import Node, labelled
from ..hashing.registry import rule
from ..hashing.walk import Scope
from ..rows import earlier
from ..rows.copies import Copies
from ..rows.options import Options
from ..rows.passes import Pass
from ..rows.recorder import Recorder
from ..store.stores import disabled
from .library import options_of
from .stream_units import StreamJob, StreamWindow, StreamWork

# Taken now, since `patch` replaces them.
STREAM_STEPS = {"map": IterableDataset.map, "filter": IterableDataset.filter}
_END: Any = object()


def streamed(
    step: str, stream: Any, args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
) -> Any:
    if options.shard:
        raise ValueError("a stream takes no shard=; use datasets.distributed.split_dataset_by_node")
    if options.executor is not None:
        raise ValueError("a stream takes no executor=; read it with a DataLoader that has workers")
    original = STREAM_STEPS[step]
    given = options_of(original, (stream, *args), kwargs)
    function = given.pop("function")
    if disabled() or not callable(function):
        return original(stream, function, **given)
    job = StreamJob(step, function, given, options)
    with inputs.unwatched():
        job.call()  # so that a function without a key is refused here, and not in some worker
        if options.reuse:
            earlier.take_over(job)
    ours = {"with_indices": True, "fn_kwargs": None}
    result = original(stream, _later if job.is_async else _now, **given | ours)
    result._ex_iterable = CachedStep(result._ex_iterable, job)
    return result


class _StreamPass:
    """The library may read the shards of one pass in several threads, which take turns here."""

    _is_finalizing = staticmethod(sys.is_finalizing)  # by then, this module's names may be gone

    def __init__(self, job: StreamJob) -> None:
        self._job = copy.copy(job)  # what it remembers of the function holds for one pass
        self._pass, self._copies = Pass(self._job), Copies()
        self._lock = threading.RLock()
        self._readers = self._units = self._rows = 0

    def __enter__(self) -> None:
        with self._lock:
            self._readers += 1

    def __exit__(self, *exception: Any) -> None:
        if self._is_finalizing():  # its rows were stored at exit
            return
        with self._lock:
            self._readers -= 1
            if not self._readers:
                self._pass.__exit__(*exception)

    @contextlib.contextmanager
    def window(self, calls: list[Any]) -> Iterator[tuple[Recorder, list[StreamWork]]]:
        with self._lock:
            works = list(map(self._work, calls))
            self._job.window = StreamWindow(works)
            with self._pass.window(self._job.window) as recorder:
                yield recorder, works

    def _work(self, arguments: Any) -> StreamWork:
        work = StreamWork(self._job, arguments, self._rows)
        try:
            digests = work.unnumbered()
        except UnhashableError as error:
            error.add_note(
                f"fingerprint: {self._job.name} has no key for {work.where()}. "
                "input_columns= leaves out the columns that it does not need"
            )
            raise
        work.units = range(self._units, self._units + len(digests))
        work.names = [(self._copies.numbered(each), work.rows // len(digests)) for each in digests]
        self._units, self._rows = work.units.stop, self._rows + work.rows
        return work


class _Shards:
    """Those of one step belong to one pass, until one of them is read for a second time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._split: Any = None
        self._begun: set[Any] = set()

    def __reduce__(self) -> Any:
        return _Shards, ()

    def pass_for(self, job: StreamJob, count: int, index: int) -> _StreamPass:
        with self._lock:
            if self._split != (os.getpid(), count) or index in self._begun:
                self._split, self._begun = (os.getpid(), count), set()
                self._pass = _StreamPass(job)
            self._begun.add(index)
            return self._pass


class _Reader:
    """One iteration over a step, or over a shard of it."""

    def __init__(self, current: _StreamPass) -> None:
        self._pass = current
        self._waiting: list[tuple[Any, asyncio.Future[Any]]] = []

    def run(self, arguments: Any) -> Any:
        with self._pass.window([arguments]) as (recorder, works):
            return recorder.run(works[0])

    async def run_async(self, arguments: Any) -> Any:
        """The calls that the library starts together are one window, which the first of them runs.

        So none is under way while the consumer runs.
        """
        own: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._waiting.append((arguments, own))
        if len(self._waiting) == 1:
            await asyncio.sleep(0)
            calls, futures = zip(*self._waiting, strict=True)
            self._waiting = []
            with self._pass.window(list(calls)) as (recorder, works):
                tasks = [asyncio.ensure_future(recorder.run_async(work)) for work in works]
                await asyncio.gather(*tasks, return_exceptions=True)
            for future, task in zip(futures, tasks, strict=True):
                if not future.cancelled():
                    future.set_result(task)
        return (await own).result()


_reader: contextvars.ContextVar[_Reader] = contextvars.ContextVar("reader")


def _now(*arguments: Any) -> Any:
    return _reader.get().run(arguments)


async def _later(*arguments: Any) -> Any:
    return await _reader.get().run_async(arguments)


def _forwarded(name: str) -> Any:
    return property(lambda self: getattr(self.ex_iterable, name))


class CachedStep(_BaseExamplesIterable):
    """Wraps the library's step, which finds what is inside by the name `ex_iterable`."""

    def __init__(self, ex_iterable: Any, job: StreamJob) -> None:
        super().__init__()
        self.ex_iterable, self.job = ex_iterable, job
        self._shards = _Shards()
        self._place: tuple[_Shards, int, int] | None = None  # if it is itself a shard

    def __iter__(self) -> Iterator[Any]:
        return self._read(self.ex_iterable.__iter__)

    @property
    def iter_arrow(self) -> Any:
        tables = self.ex_iterable.iter_arrow
        return tables and functools.partial(self._read, tables)

    def _read(self, begin: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        shards, count, index = self._place or (_Shards(), 1, 0)
        current = shards.pass_for(self.job, count, index)
        reader, items = _Reader(current), begin()
        with current:
            while True:
                token = _reader.set(reader)
                try:
                    item = next(items, _END)
                finally:
                    _reader.reset(token)
                if item is _END:
                    return
                yield item

    def shuffle_data_sources(self, *args: Any, **kwargs: Any) -> CachedStep:
        return CachedStep(self.ex_iterable.shuffle_data_sources(*args, **kwargs), self.job)

    def reshard_data_sources(self) -> CachedStep:
        return CachedStep(self.ex_iterable.reshard_data_sources(), self.job)

    def shard_data_sources(self, *args: Any, **kwargs: Any) -> CachedStep:
        shard = CachedStep(self.ex_iterable.shard_data_sources(*args, **kwargs), self.job)
        given = options_of(type(self.ex_iterable).shard_data_sources, (None, *args), kwargs)
        if "index" in given:  # release 2 of the library has other names, and reads shards in turn
            shard._place = self._shards, given["num_shards"], given["index"]
        return shard

    def _init_state_dict(self) -> Any:
        self._state_dict = self.ex_iterable._init_state_dict()
        return self._state_dict

    is_typed, features = _forwarded("is_typed"), _forwarded("features")
    num_shards, n_shards = _forwarded("num_shards"), _forwarded("n_shards")


@rule(CachedStep)
def _step_in_a_key(value: CachedStep, scope: Scope) -> Node:
    job = value.job
    slots = [*job.slots(job.ignores()), *job.option_slots]
    parts = {label or "function": part for label, part, *_ in slots}
    parts |= {"with_indices": job.given["with_indices"], "rows": value.ex_iterable}
    return labelled("cached step", parts)
