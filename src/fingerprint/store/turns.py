"""One caller's turn at a key: the wait for its lock, and a folder to work in while it is held."""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Iterator

from ..report import log
from ..tables import Recent
from .layout import Address
from .local import LocalStore
from .locks import ancestors

_SILENT_SECONDS = 3
_REPEAT_SECONDS = 60
_reported: Recent[str, float] = Recent(1024)


class Turn:
    def __init__(self, local: LocalStore, address: Address, name: str) -> None:
        self._local, self._address, self._name = local, address, name
        self._lock = local.lock(address)
        self._nested = self._lock.name in ancestors.get()
        self.waited = False
        self.work: str | None = None  # None if the store cannot be written
        self.trouble: OSError | None = None

    def waits(self) -> Iterator[float]:
        """Take the lock, and yield the time to sleep until then."""
        delay, start = 0.002, time.monotonic()
        while not self._lock.try_acquire() and not self._nested:
            self.waited = True
            if time.monotonic() - start > _SILENT_SECONDS:
                self._report()
            delay = min(delay * 1.5, 0.2)
            yield delay

    def _report(self) -> None:
        now, last = time.monotonic(), _reported.get(self._lock.name)
        if last is None or now - last > _REPEAT_SECONDS:
            _reported.set(self._lock.name, now)
            holder = self._local.workshop.holder(self._address)
            key = self._address.key
            log.warning("waiting for %s, which is computing %s %s", holder, self._name, key)

    def __enter__(self) -> Turn:
        workshop, lock = self._local.workshop, self._lock
        try:
            if not self._nested and (self.waited or workshop.sweep_is_due()):
                workshop.take_over(self._address, lock)
            self.work = workshop.workspace(self._address, locked=lock.excludes)
        except OSError as error:
            self.trouble = error
        except BaseException:
            lock.release()
            raise
        self._token = ancestors.set(ancestors.get() | {lock.name})
        self._process = os.getpid()
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            # A forked child that leaves the call must not take its parent's files with it.
            if self.work and self._process == os.getpid():
                try:
                    os.rmdir(self.work)
                except OSError:
                    shutil.rmtree(self.work, ignore_errors=True)
        finally:
            self._lock.release()
            ancestors.reset(self._token)
