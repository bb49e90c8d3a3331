"""One lock per key, which the system frees when its holder dies.

A lock is one byte of a file that all keys share, so that any number of them take one descriptor.
The system grants such locks to a process, so a table keeps its threads and tasks apart.
"""

from __future__ import annotations

import atexit
import contextlib
import errno
import os
import sys
import threading
from collections.abc import Callable

from xxhash import xxh3_64_intdigest

if sys.platform == "win32":
    import msvcrt

    def _set(descriptor: int, byte: int, locked: bool) -> None:
        # A file system may refuse to seek past its largest file, so only 40 bits are used.
        os.lseek(descriptor, byte >> 22, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)

    def _remove_if_idle(descriptor: int, path: str) -> None:
        """An open file cannot be removed here."""

else:
    import fcntl

    def _set(descriptor: int, byte: int, locked: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, byte)

    def _remove_if_idle(descriptor: int, path: str) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)  # all bytes, or an OSError
        if os.path.samestat(os.fstat(descriptor), os.stat(path)):
            os.remove(path)


class _File:
    """Closing any descriptor of a file drops all of a process's locks on it, so it has one."""

    def __init__(self, path: str) -> None:
        self.path, self.users = path, 0
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        self.status = os.fstat(self.descriptor)
        if self.status.st_mode & 0o666 != 0o666:
            with contextlib.suppress(OSError):  # all who may write to the folder must lock
                os.chmod(path, 0o666)

    def is_current(self) -> bool:
        try:
            return os.path.samestat(self.status, os.stat(self.path))
        except OSError:
            return False

    def close(self) -> None:
        with contextlib.suppress(OSError):
            _remove_if_idle(self.descriptor, self.path)
        os.close(self.descriptor)


class _Table:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """A forked child holds none of its parent's locks."""
        self.guard = threading.RLock()
        self.files: dict[str, _File] = {}
        self.holders: dict[str, KeyLock] = {}

    def file_at(self, path: str) -> _File:
        """It stays open for the next miss, until another store's is needed."""
        if path not in self.files:
            self.close_idle()
            self.files[path] = _File(path)
        return self.files[path]

    def close_idle(self) -> None:
        with self.guard:
            for file in [file for file in self.files.values() if not file.users]:
                self.files.pop(file.path).close()


_table = _Table()
close_idle = _table.close_idle
atexit.register(close_idle)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_table.reset)


class KeyLock:
    def __init__(self, path: str, key: str, prepare: Callable[[], None]) -> None:
        """`path` is that of the shared file, without links. `prepare` makes its folder."""
        self._prepare = prepare
        # Windows' `realpath` leaves its prefix on a path whose folder is made at that moment.
        plain = path.replace("\\\\?\\UNC", "\\").removeprefix("\\\\?\\")
        self.name = f"{plain}:{key}"
        self._path, self._byte = path, xxh3_64_intdigest(key.encode()) >> 2
        self._file: _File | None = None

    @property
    def excludes(self) -> bool:
        """Whether it is held, and keeps other processes out. Some file systems have no locks."""
        return self._file is not None

    def try_acquire(self) -> bool:
        with _table.guard:
            if self.name in _table.holders:
                return False
            try:
                if not self._lock_byte():
                    return False
            except OSError:  # then it only keeps this process's calls apart
                pass
            _table.holders[self.name] = self
            return True

    def _lock_byte(self) -> bool:
        while True:
            try:
                file = _table.file_at(self._path)
            except FileNotFoundError:
                self._prepare()
                file = _table.file_at(self._path)
            try:
                _set(file.descriptor, self._byte, True)
            except OSError as error:
                if error.errno in (errno.EACCES, errno.EAGAIN):
                    return False
                raise
            if file.is_current():
                file.users += 1
                self._file = file
                return True
            _set(file.descriptor, self._byte, False)
            del _table.files[self._path]  # it was removed, and others will lock a new one
            if not file.users:
                file.close()

    def release(self) -> None:
        with _table.guard:
            if _table.holders.get(self.name) is not self:
                return
            del _table.holders[self.name]
            file, self._file = self._file, None
            if file is None:
                return
            with contextlib.suppress(OSError):
                _set(file.descriptor, self._byte, False)
            file.users -= 1
            if not file.users and _table.files.get(self._path) is not file:
                file.close()
            if sys.platform == "win32":  # where an open file keeps its folder from being removed
                _table.close_idle()
