"""One caller's turn at a key: the wait for its lock, and a place to work in while it is held."""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from collections.abc import Iterator

from ..report import log
from ..tables import Recent
from .layout import Address
from .local import LocalStore

_SILENT_SECONDS = 3
_REPEAT_SECONDS = 60
_reported: Recent[str, float] = Recent(1024)


class Turn:
    def __init__(
        self, local: LocalStore, address: Address, name: str, above: frozenset[str]
    ) -> None:
        """`above` are the locks of the calls that this is part of."""
        self._local, self._address, self._name = local, address, name
        self._lock = local.lock(address)
        self._nested = self._lock.name in above
        self.lock_name = self._lock.name
        self.waited = False
        self.trouble: OSError | None = None  # if the store cannot be written
        self.file = ""  # for the unfinished entry
        self.published = False  # whether that file has become an entry
        self._folder: str | None = None

    @property
    def folder(self) -> str:
        """For other unfinished files. Most calls need none, and it is slow to make."""
        if self.trouble:
            raise self.trouble
        if self._folder is None:
            os.makedirs(f"{self.file}.data", exist_ok=True)
            self._folder = f"{self.file}.data"
        return self._folder

    def restore(self) -> bool:
        """Make the place again if the store has vanished. Returns whether it had."""
        if os.access(self.file, os.F_OK):
            return False
        self._local.prepare()
        os.makedirs(self._folder or os.path.dirname(self.file), exist_ok=True)
        return True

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
            self.file = workshop.claim(self._address, locked=lock.excludes)
        except OSError as error:
            self.trouble = error
        except BaseException:
            lock.release()
            raise
        self._process = os.getpid()
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            # A forked child that leaves the call must not take its parent's files with it.
            if self.file and self._process == os.getpid():
                if self._folder:
                    shutil.rmtree(self._folder, ignore_errors=True)
                if not self.published:
                    with contextlib.suppress(OSError):
                        os.remove(self.file)
        finally:
            self._lock.release()
