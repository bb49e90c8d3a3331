"""One call's dealings with its store: look, wait for the lock, look again, compute, save."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import os
import shutil
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from ..explain.snapshot import dumps, from_graph
from ..report import log, warn
from ..store import contents
from ..store.entry import DamagedError
from ..store.layout import Address, group_of
from ..store.locks import KeyLock
from ..store.stores import Store
from .call import Call
from .effects import Change

MISS: Any = object()

# The locks that the calls further up this stack hold, so that recursion does not wait for itself.
_held: contextvars.ContextVar[frozenset[str]] = contextvars.ContextVar("held", default=frozenset())


class Attempt:
    def __init__(self, store: Store, call: Call, function: str, refresh: bool = False) -> None:
        self.store, self.local, self.call = store, store.local, call
        self.function, self.refresh = function, refresh
        self.address = Address(group_of(call.name), call.key)
        self.work: str | None = None  # a folder for unfinished files, if the store can be written
        self.most_change = Change.REPLACED  # that a hit may leave undone
        self.borrows = False  # whether the result may use the Arrow files of other entries
        self._lock: KeyLock | None = None
        self._trouble: OSError | None = None

    def run(self, compute: Callable[[], Any]) -> Any:
        if self.borrows:
            self.address = self.address.varied()
        if (result := self._look()) is not MISS:
            return result
        for delay in self._waits():
            time.sleep(delay)
        with self._holding():
            if (result := self._look_again()) is not MISS:
                return result
            with self.call.running():
                result = compute()
            return self._save(result)

    async def run_async(self, compute: Callable[[], Awaitable[Any]]) -> Any:
        if (result := await asyncio.to_thread(self._look)) is not MISS:
            return result
        for delay in self._waits():
            await asyncio.sleep(delay)
        with self._holding():
            if (result := await _to_the_end(self._look_again)) is not MISS:
                return result
            with self.call.running():
                result = await compute()
            return await _to_the_end(functools.partial(self._save, result))

    def _look(self, complain: bool = False) -> Any:
        """The stored result. Damage is reported only under the lock, where it is no mere race."""
        if self.refresh:
            return MISS
        try:
            header, result = contents.load(self.local, self.address)
        except (FileNotFoundError, NotADirectoryError):
            return MISS
        except Exception as error:
            if complain:
                cause = (
                    error if isinstance(error, DamagedError) else f"it cannot be read ({error!r})"
                )
                warn(f"ignoring {self.local.path(self.address.entry)}: {cause}; computing it again")
            return MISS
        self.local.touch(self.address, header)
        log.info("hit %s %s", self.call.name, self.call.key)
        self.store.share(self.address, replace=False)
        return result

    def _waits(self) -> Iterator[float]:
        """Take the key's lock, and yield the time to sleep until then."""
        delay = 0.002
        try:
            lock = self.local.lock(self.address._replace(variant=""))
            if lock.path not in _held.get():
                while not lock.try_acquire():
                    yield (delay := min(delay * 1.5, 0.2))
                self._lock = lock
        except OSError as error:
            self._trouble = error

    @contextlib.contextmanager
    def _holding(self) -> Iterator[None]:
        token = _held.set(_held.get() | ({self._lock.path} if self._lock else set()))
        try:
            try:
                if self._lock:
                    self.local.clear_leftovers(self.address._replace(variant=""))
                if not self._trouble:
                    self.work = self.local.workspace(self.address._replace(variant=""))
            except OSError as error:
                self._trouble = error
            yield
        finally:
            _held.reset(token)
            if self.work:
                shutil.rmtree(self.work, ignore_errors=True)
            if self._lock:
                self._lock.release()

    def _look_again(self) -> Any:
        result = self._look(complain=True)
        if result is MISS and self.work and not self.refresh:
            result = (
                self._look(complain=True) if self.store.fetch(self.address, self.work) else MISS
            )
        if result is MISS:
            log.info("miss %s %s", self.call.name, self.call.key)
            # Now, before the call can change the data that the graph refers to.
            self._snapshot = dumps(from_graph(self.call.graph))
        return result

    def _save(self, result: Any) -> Any:
        """Store a result if that can be done, and return it in any case."""
        name = self.call.name
        if result is MISS:
            return result
        change, variable = self.call.verdict
        if change is Change.OUTSIDE:
            warn(f"not storing the result of {name}: {variable} changed while it ran")
            return result
        if change > self.most_change:
            warn(f"not storing the result of {name}: later steps need what it leaves in {variable}")
            return result
        if self.work is None:
            warn(f"cannot store the result of {name}: {self._trouble}")
            return result
        try:
            has_rows = self._write(result, self.work)
            stored = contents.load(self.local, self.address)[1] if has_rows else result
        except Warning:  # turned into an error by the user
            raise
        except Exception as error:
            cause = error if isinstance(error, OSError) else f"it cannot be pickled ({error})"
            warn(f"cannot store the result of {name}: {cause}")
            return result
        self.store.share(self.address, replace=True)
        return stored

    def _write(self, result: Any, work: str) -> bool:
        if not os.path.isdir(work):
            warn(
                f"the store {self.local.folder} vanished while {self.call.name} ran; making it anew"
            )
            self.local.lock(self.address._replace(variant=""))
            os.makedirs(work)
        fields = {"function": self.function, "parts": self.call.part_digests()}
        header = contents.save(self.local, self.address, work, result, fields, self._snapshot)
        return bool(header["files"] or header.get("borrowed"))


async def _to_the_end(work: Callable[[], Any]) -> Any:
    """Run in a thread. A cancelled caller waits for it, since it needs the lock and the folder."""
    future = asyncio.ensure_future(asyncio.to_thread(work))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.wait([future])
        raise
