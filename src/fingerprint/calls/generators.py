"""Drives a generator function for its wrapper. A `Stream` decides where each item comes from.

The two drivers differ only in their `await`s.
"""

from __future__ import annotations

import contextlib
import enum
import inspect
import sys
from collections.abc import Callable
from typing import Any


class Source(enum.Enum):
    LIVE = enum.auto()  # the generator itself must give the next item
    END = enum.auto()  # all the stored items have been given


class Stream:
    """One pass over a generator's items. This one stores nothing."""

    served = 0  # the items that came from the store
    returned: Any = None

    def open(self, generator: Any) -> None:
        """Before the first item."""

    async def open_async(self, generator: Any) -> None:
        self.open(generator)

    def stored_item(self, sent: Any, thrown: BaseException | None) -> Any:
        """The next item, LIVE or END, now that the consumer has sent or thrown this."""
        return Source.LIVE

    def running(self) -> contextlib.AbstractContextManager[Any]:
        """Surrounds the generator's own code, up to its next `yield`."""
        return contextlib.nullcontext()

    def add(self, item: Any) -> None:
        """Before the consumer gets it."""

    def finish(self, returned: Any) -> None:
        """The generator has run to its end."""

    async def finish_async(self) -> None:
        self.finish(None)

    def leave(self) -> None:
        """The consumer has stopped before the end."""

    def close(self) -> None:
        """Last of all, whatever has happened."""


def driver_of(function: Any) -> Callable[..., Any] | None:
    """The driver for a generator function, or None for any other."""
    for candidate in (function, type(function).__call__):
        if inspect.isgeneratorfunction(candidate):
            return _driver
        if inspect.isasyncgenfunction(candidate):
            return _async_driver
    return None


def _driver(function: Any, stream_for: Callable[[Any, Any], Stream]) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        generator = function(*args, **kwargs)  # none of its code runs yet
        sent, thrown, has_started = None, None, False
        with contextlib.closing(generator), contextlib.closing(stream_for(args, kwargs)) as stream:
            stream.open(generator)
            while (item := stream.stored_item(sent, thrown)) is not Source.END:
                if item is Source.LIVE:
                    for _ in range(0 if has_started else stream.served):
                        next(generator, None)
                    has_started = True
                    step = generator.send if thrown is None else generator.throw
                    try:
                        with stream.running():
                            item = step(sent if thrown is None else thrown)
                    except StopIteration as stop:
                        stream.finish(stop.value)
                        return stop.value
                    stream.add(item)
                try:
                    sent, thrown = (yield item), None
                except GeneratorExit:
                    stream.leave()
                    raise
                except BaseException as error:
                    sent, thrown = None, error
            return stream.returned

    return call


def _async_driver(function: Any, stream_for: Callable[[Any, Any], Stream]) -> Any:
    async def call(*args: Any, **kwargs: Any) -> Any:
        generator = function(*args, **kwargs)
        sent, thrown, has_started = None, None, False
        async with contextlib.aclosing(generator):
            with contextlib.closing(stream_for(args, kwargs)) as stream:
                await stream.open_async(generator)
                while (item := stream.stored_item(sent, thrown)) is not Source.END:
                    if item is Source.LIVE:
                        for _ in range(0 if has_started else stream.served):
                            await _hidden(anext, generator, None)
                        has_started = True
                        step = generator.asend if thrown is None else generator.athrow
                        try:
                            with stream.running():
                                item = await _hidden(step, sent if thrown is None else thrown)
                        except StopAsyncIteration:
                            await stream.finish_async()
                            return
                        stream.add(item)
                    try:
                        sent, thrown = (yield item), None
                    except GeneratorExit:
                        stream.leave()
                        raise
                    except BaseException as error:
                        sent, thrown = None, error

    return call


def _hidden(step: Callable[..., Any], *args: Any) -> Any:
    """Begin a step of an async generator, and keep the loop from learning of that generator.

    Its wrapper closes it. A loop that shuts down would close both at once, which raises.
    """
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda generator: None)
    try:
        return step(*args)
    finally:
        sys.set_asyncgen_hooks(*hooks)
