"""Runs the calls of a window: in order, or as tasks of an event loop of our own."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ..tables import once

T = TypeVar("T")


def is_async(function: Any) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


class Loop:
    """A context manager. One loop serves all windows, since a client may bind itself to it."""

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency

    def __enter__(self) -> Loop:
        return self

    def __exit__(self, *exception: Any) -> None:
        if "_runner" in vars(self):
            self._aside(self._runner.close)

    @once
    def _runner(self) -> asyncio.Runner:
        return asyncio.Runner(loop_factory=asyncio.new_event_loop)

    def run(self, works: Iterable[T], call: Callable[[T], Any], is_async: bool) -> list[Any]:
        if not is_async:
            return list(map(call, works))
        results: dict[int, Any] = {}
        context = contextvars.copy_context()
        self._aside(lambda: self._runner.run(self._gather(works, call, results), context=context))
        return [results[number] for number in range(len(results))]

    def _aside(self, work: Callable[[], None]) -> None:
        """A thread runs only one loop at a time, and a notebook's has one already."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            with ThreadPoolExecutor(1) as thread:
                future = thread.submit(work)
                try:
                    return future.result()
                finally:
                    if not future.done():  # Ctrl-C
                        self._runner.get_loop().call_soon_threadsafe(self._main.cancel)
        work()

    async def _gather(self, works: Iterable[T], call: Callable[[T], Any], results: Any) -> None:
        """After an error no call is begun, and those that run may finish: they are paid for."""
        errors: dict[int, BaseException] = {}
        room = asyncio.Semaphore(self._concurrency)
        self._main: Any = asyncio.current_task()

        async def one(number: int, work: T) -> None:
            try:
                results[number] = await call(work)
            except (Exception, asyncio.CancelledError) as error:
                errors[number] = error
            finally:
                room.release()

        async with asyncio.TaskGroup() as group:
            for number, work in enumerate(works):
                await room.acquire()
                if errors:
                    break
                group.create_task(one(number, work))
        if errors:
            raise errors[min(errors)]
