"""Database files, which cannot be read like others."""

from __future__ import annotations

import contextlib
import io
import os
import struct
import sys
from collections.abc import Iterator

from xxhash import xxh3_128

from ..hashing.stream import BLOCK

_SQLITE = b"SQLite format 3\0"
_MOST_HELD = 64
_held: list[tuple[tuple[int, int, int], io.FileIO]] = []


@contextlib.contextmanager
def opened(path: str | os.PathLike[str], status: os.stat_result) -> Iterator[io.FileIO]:
    """Open a file to read it, and leave it open afterwards if it is a database.

    To close any descriptor of a file drops all the POSIX locks that the process has on it. A
    connection that believed it still held them could corrupt the database.
    """
    identity = os.getpid(), status.st_dev, status.st_ino
    file = _take(identity) or io.FileIO(path)
    hold = False
    try:
        file.seek(0)
        start = file.read(len(_SQLITE))
        hold = start == _SQLITE or start[8:12] == b"DUCK" or os.fspath(path).endswith("-shm")
        file.seek(0)
        yield file
    finally:
        if hold and os.name == "posix":
            _hold(identity, file)
        else:
            file.close()


def _take(identity: tuple[int, int, int]) -> io.FileIO | None:
    for held in list(_held):
        if held[0] == identity:
            with contextlib.suppress(ValueError):  # another thread was first
                _held.remove(held)
                return held[1]
    return None


def _hold(identity: tuple[int, int, int], file: io.FileIO) -> None:
    _held.append((identity, file))
    for position, held in enumerate(reversed(list(_held))):
        with contextlib.suppress(ValueError, OSError):  # another thread has it
            if position >= _MOST_HELD or not os.fstat(held[1].fileno()).st_nlink:
                _held.remove(held)
                held[1].close()


def sqlite_digest(path: str) -> bytes:
    """The digest of an SQLite database, whether its last commits are in the file or in its WAL."""
    digest = xxh3_128()
    with opened(path, os.stat(path)) as database, _log_of(path) as log:
        size, count, pages = _committed(log)
        if not pages:
            while block := database.read(BLOCK):
                digest.update(block)
        for number in range(1, count + 1):
            source = log if number in pages else database
            source.seek(pages.get(number, (number - 1) * size))
            digest.update(source.read(size))
    return digest.digest()


def _log_of(path: str) -> io.FileIO | io.BytesIO:
    try:
        return io.FileIO(f"{path}-wal")
    except FileNotFoundError:
        return io.BytesIO()


def _committed(log: io.FileIO | io.BytesIO) -> tuple[int, int, dict[int, int]]:
    """The size of a page, the number of pages, and where the log holds the newest of each."""
    header = log.read(32)
    if len(header) < 32:
        return 0, 0, {}
    size, salt = int.from_bytes(header[8:12]), header[16:24]
    count, pages, pending = 0, {}, {}
    # Frames with another salt are left over from before the last checkpoint.
    while frame := log.read(24):
        if len(frame) < 24 or frame[8:16] != salt:
            break
        number, count_after_commit = struct.unpack(">II", frame[:8])
        pending[number] = log.tell()
        if count_after_commit:
            count = count_after_commit
            pages.update(pending)
            pending.clear()
        log.seek(size, os.SEEK_CUR)
    return size, count, pages


def rows_changed_through(obj: object) -> int:
    """All that can be read of an SQLite connection: it counts uncommitted writes too."""
    if sqlite3 := sys.modules.get("sqlite3"):
        with contextlib.suppress(sqlite3.ProgrammingError):  # closed
            if issubclass(type(obj), sqlite3.Connection):
                return int(sqlite3.Connection.total_changes.__get__(obj))
    return 0
