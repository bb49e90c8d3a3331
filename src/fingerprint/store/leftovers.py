"""A local store's unfinished files: where they are made, and how they go if their writer dies.

A free lock shows that a writer has died only on the writer's own host: some network file systems
grant each host its own locks. All other work counts as running until it has long stood still.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import platform
import re
import shutil
import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from . import folders, hints
from .entry import files_in_use
from .layout import (
    DIGESTS,
    FOLDER,
    GROUP,
    KEY,
    ROWS_FILE,
    SIZE_TALLY,
    UPKEEP,
    VARIANTS_FOLDER,
    Address,
)
from .locks import KeyLock, close_idle

if TYPE_CHECKING:
    from .local import LocalStore

_WORK = re.compile(rf"({GROUP})\.({KEY})\.(\d+)@([\w-]*)\.[0-9a-f]{{8}}(\.unlocked)?(\.data)?")
_RELEASED_WORK = re.compile(rf"({GROUP}\.{KEY})\.(lock|[0-9a-f]{{16}})")
_SWEEP_SECONDS = 60
# Where no lock says whether a writer is still at work, its leftovers wait this long.
_UNLOCKED_SECONDS = 24 * 3600
_LIBRARY_SECONDS = 3600


class Workshop:
    def __init__(self, store: LocalStore) -> None:
        self._store = store
        self._folder = os.path.join(store.folder, FOLDER, "work")
        self._swept = -float("inf")

    @functools.cached_property
    def _locks(self) -> str:
        return os.path.realpath(self._store.path(f"{VARIANTS_FOLDER}/locks"))

    def lock(self, address: Address) -> KeyLock:
        return KeyLock(self._locks, address.stem, self._store.prepare)

    def _prepare(self) -> None:
        self._store.prepare()
        os.makedirs(self._folder, exist_ok=True)

    def claim(self, address: Address, locked: bool = True) -> str:
        """An empty file for an unfinished entry. Its name says who is at work.

        It is safe from sweeps while the key's lock is held, and so is a folder with `.data` added.
        """
        if self.sweep_is_due():
            self.sweep_work()
        name = f"{address.group}.{address.key}.{os.getpid()}@{_host()}.{os.urandom(4).hex()}"
        path = f"{self._folder}/{name}" if locked else f"{self._folder}/{name}.unlocked"
        try:
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666))
        except FileNotFoundError:
            self._prepare()
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666))
        return path

    def sweep_is_due(self) -> bool:
        return time.monotonic() - self._swept > _SWEEP_SECONDS

    def holder(self, address: Address) -> str:
        """Who is at work on a key, in words."""
        for match in self._work():
            if (match[1], match[2]) == (address.group, address.key):
                if (int(match[3]), match[4]) == (os.getpid(), _host()):
                    return f"another thread or task of this process ({match[3]} on {match[4]})"
                return f"process {match[3]} on {match[4]}"
        return "another process"

    def _work(self) -> list[re.Match[str]]:
        matches = (_WORK.fullmatch(item.name) for item in folders.listing(self._folder, _WORK))
        return [match for match in matches if match]

    def sweep_work(self) -> None:
        """Clear up after writers that were killed."""
        self._swept = time.monotonic()
        with contextlib.suppress(OSError):
            for match in self._work():
                lock = self.lock(Address(match[1], match[2]))
                if lock.try_acquire():
                    try:
                        self._drop_work(match, lock)
                    finally:
                        lock.release()
            self._sweep_released_work()

    def take_over(self, address: Address, lock: KeyLock) -> None:
        """Clear up after the last holder of a lock that is now held, in case it was killed."""
        with contextlib.suppress(OSError):
            for match in self._work():
                if (match[1], match[2]) == (address.group, address.key):
                    self._drop_work(match, lock)

    def _drop_work(self, match: re.Match[str], lock: KeyLock) -> None:
        path = f"{self._folder}/{match[0]}"
        has_died = lock.excludes and not match[5] and match[4] == _host()
        if has_died or _stands_still(path.removesuffix(".data")):
            with contextlib.suppress(OSError):
                self.drop_replaced_rows(Address(match[1], match[2]))
            shutil.rmtree(path, ignore_errors=True)
            with contextlib.suppress(OSError):
                os.remove(path)

    def _sweep_released_work(self) -> None:
        """The first release may share the folder. It locks a file for each key."""
        stems = collections.defaultdict(list)
        for item in folders.listing(self._folder, _RELEASED_WORK):
            stems[item.path.rpartition(".")[0]].append(item.path)
        for stem, paths in stems.items():
            from filelock import FileLock

            lock = FileLock(f"{stem}.lock")
            with contextlib.suppress(OSError, NotImplementedError), lock.acquire(blocking=False):
                for path in paths:
                    shutil.rmtree(path, ignore_errors=True)
                folders.discard(f"{stem}.lock")

    def drop_replaced_rows(self, address: Address, keep: Collection[str] = ()) -> None:
        """Remove the rows that the entry no longer uses. Only for the holder of its lock.

        A writer does this before it replaces the entry, so the rows that it replaces stay for
        now: a dataset may still use them.
        """
        folder = self._store.path(address.data)
        items = folders.data_files(folder)
        if not items:
            return
        used = files_in_use(self._store, address) | set(keep)
        rows = {item: match[0] for item in items if (match := ROWS_FILE.match(item.name))}
        replaced = any(name not in used for name in rows.values())
        for item in items:
            if item in rows:
                needed = rows[item] in used or self._may_be_arriving(item, address)
            elif item.name.startswith("tmp"):  # a step of the library is writing it, or was killed
                needed = bool(used) and not _is_older(item.path, _LIBRARY_SECONDS)
            else:  # the library's cache, which may come from the replaced rows
                needed = bool(used) and not (replaced and self._predates(item, address))
            if not needed:
                folders.discard(item.path)
        folders.discard_if_empty(folder)

    def _may_be_arriving(self, rows: folders.Item, address: Address) -> bool:
        """Whether another host may have moved these rows in, and be about to add their entry."""
        if not any(match[1] == address.group and match[4] != _host() for match in self._work()):
            return False
        with contextlib.suppress(OSError):
            return time.time() - rows.stat().st_ctime < _LIBRARY_SECONDS
        return False

    def _predates(self, item: folders.Item, address: Address) -> bool:
        """Whether a file is older than the rows that the entry uses."""
        rows = files_in_use(self._store, address)
        written = (os.path.getmtime(self._store.path(f"{address.data}/{name}")) for name in rows)
        with contextlib.suppress(OSError):
            return item.stat().st_mtime <= min(written, default=0)
        return False

    def drop_remains(self, address: Address, rows: bool) -> None:
        """Remove what belonged to an entry that has gone. Its `rows` take its lock."""
        if rows:
            self.drop_replaced_rows(address)
            folders.discard_if_empty(self._store.path(address.data))
        for suffix in ("sent", "values"):
            folders.discard(self._store.path(f"{address.stem}.{suffix}"))
        if address.variant:
            folders.discard_if_no_variants(self._store.path(address.variants))

    def sweep(self, group: str | None = None) -> None:
        """Remove everything that no entry needs."""
        self.sweep_work()
        alive: dict[str, set[Address]] = collections.defaultdict(set)
        for address, items in list(folders.stems(self._store.folder, group)):
            if "entry" in items:
                alive[address.group].add(address)
            if "data" in items or "entry" not in items:
                with contextlib.suppress(OSError):  # another user's
                    self._sweep_beside(address)
        with contextlib.suppress(OSError):
            for key in folders.keys_with_variants(self._store.folder, group):
                folders.discard_if_no_variants(self._store.path(key.variants))
            for folder in folders.subfolders(self._store.path(VARIANTS_FOLDER), group or GROUP):
                self._sweep_notes(folder, alive.get(folder.name, set()))
            if not alive and group is None:
                self._sweep_empty_store()
        close_idle()

    def _sweep_beside(self, address: Address) -> None:
        lock = self.lock(address)
        if not lock.try_acquire():
            return
        try:
            # Without a lock, only time tells a killed writer from one that is still moving files.
            if lock.excludes or _is_older(self._store.path(address.data), _LIBRARY_SECONDS):
                if os.path.exists(self._store.path(address.entry)):
                    self.drop_replaced_rows(address)
                else:
                    self.drop_remains(address, rows=True)
        finally:
            lock.release()

    def _sweep_notes(self, folder: folders.Item, alive: set[Address]) -> None:
        hints.sweep(folder, alive)
        if not alive:
            for item in folders.listing(folder.path, r"[0-9a-f]{16}\.hits(\.[0-9a-f]{16})?"):
                folders.discard(item.path)

    def _sweep_empty_store(self) -> None:
        folders.discard(self._store.path(SIZE_TALLY))
        if os.path.exists(self._locks):  # of a killed process. Once it is open, it goes if idle
            lock = self.lock(UPKEEP)
            lock.try_acquire()
            lock.release()
        for item in folders.listing(self._store.path(DIGESTS), "[0-9a-f]{2}"):
            folders.discard(item.path)
        for top in map(self._store.path, (FOLDER, VARIANTS_FOLDER)):
            for folder in folders.subfolders(top, GROUP):
                folders.discard_if_empty(folder.path)
            if folders.is_ignored_in_git(top):
                folders.discard(f"{top}/.gitignore")


def _stands_still(claim: str) -> bool:
    """Whether nothing has been written for long to a claimed file, or in its folder."""
    paths = [claim]
    for folder, _, names in os.walk(f"{claim}.data"):
        paths += [folder, *(os.path.join(folder, name) for name in names)]
    return all(_is_older(path, _UNLOCKED_SECONDS) for path in paths)


def _is_older(path: str, seconds: float) -> bool:
    try:
        return time.time() - os.path.getmtime(path) > seconds
    except OSError:
        return True


@functools.cache
def _host() -> str:
    return re.sub(r"[^\w-]", "-", platform.node(), flags=re.ASCII)[:64]
