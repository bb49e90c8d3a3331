"""Small values worked out from files, kept for as long as those files are unchanged.

The index is 256 text files. Each line is a key, a value and a checksum, and is added by one
append, so processes need no lock. A line that is lost or damaged is only worked out again.
"""

from __future__ import annotations

import contextlib
import functools
import marshal
import operator
import os
import time
from collections.abc import Callable, Iterable, Sequence

from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

Signature = tuple[int, ...]

_LARGEST_SHARD = 1 << 20  # bytes, so the index holds about two million digests
_SHORT_TICK = 0.02


# Changes with every write: programs can set the modification time, but not `st_ctime`.
file_signature: Callable[[os.stat_result], Signature] = operator.attrgetter(
    "st_dev", "st_ino", "st_size", "st_mtime_ns", "st_ctime_ns"
)
_stat = os.stat  # the real one, since the stand-in that a watch installs is slower


def settled(status: os.stat_result, wait: bool = True) -> bool:
    """Whether any later write will change the file's signature.

    A write in the same tick of the file system's clock would not, so a short tick is waited out.
    """
    if os.name != "posix":  # elsewhere st_ctime is the time of creation
        return False
    tick = _SHORT_TICK if status.st_ctime_ns % 1_000_000_000 else 2.0
    left = status.st_ctime + tick - time.time()
    if wait and 0 < left <= _SHORT_TICK:
        time.sleep(left)
        return True
    return left <= 0


class Index:
    """Without a folder, it lasts as long as the process."""

    def __init__(self, folder: str | None, prepare: Callable[[], object] | None = None) -> None:
        self.folder, self.prepare = folder, prepare
        self._shards: dict[str, dict[str, str]] = {}

    def get(self, key: str) -> bytes | None:
        line = self._shard(key[:2]).get(key)
        if line is None or line[-16:] != _checksum(key, line[:-16]):
            return None
        return bytes.fromhex(line[:-16])

    def set(self, key: str, value: bytes) -> None:
        shard = self._shard(key[:2])
        if len(shard) > _LARGEST_SHARD // 32:
            shard.clear()
        shard[key] = line = value.hex() + _checksum(key, value.hex())
        if self.folder:
            with contextlib.suppress(OSError):  # a read-only store still works
                self._append(self.folder, key[:2], f"\n{key}{line}".encode())

    def _shard(self, name: str) -> dict[str, str]:
        shard = self._shards.get(name)
        if shard is None:
            lines = []
            if self.folder:
                with contextlib.suppress(OSError), open(f"{self.folder}/{name}", "rb") as file:
                    lines = file.read().decode("ascii", "replace").split()
            shard = self._shards[name] = {line[:32]: line[32:] for line in lines}
        return shard

    def _append(self, folder: str, name: str, line: bytes) -> None:
        if not os.path.isdir(folder):
            if self.prepare:
                self.prepare()
            os.makedirs(folder, exist_ok=True)
        with open(f"{folder}/{name}", "a+b", buffering=0) as file:
            file.write(line)
            if file.tell() > _LARGEST_SHARD:  # keep the newer half
                file.seek(-_LARGEST_SHARD // 2, os.SEEK_END)
                newer = file.read()
                file.truncate(0)
                file.write(newer)


def _checksum(key: str, value: str) -> str:
    return xxh3_64_hexdigest((key + value).encode())


_index_in = functools.lru_cache(maxsize=8)(Index)
_index = Index(None)


def keep_in(folder: str | None, prepare: Callable[[], object] | None = None) -> None:
    """From now on keep the index in `folder`. `prepare` makes the store around it, if need be."""
    global _index
    if folder != _index.folder:
        _index = _index_in(folder)
        _index.prepare = prepare


def recall(tag: str, files: Iterable[os.stat_result]) -> bytes | None:
    """What was kept under `tag` for exactly these files."""
    return _index.get(_key(tag, files))


def keep(tag: str, files: Sequence[os.stat_result], value: bytes) -> None:
    """Only for files that were `settled` before they were read, and are unchanged since."""
    _index.set(_key(tag, files), value)


def _key(tag: str, files: Iterable[os.stat_result]) -> str:
    # Version 2 is the last whose bytes do not depend on which objects are shared.
    return xxh3_128_hexdigest(marshal.dumps((tag, *map(file_signature, files)), 2))


def remembered(tag: str, paths: Sequence[str], compute: Callable[[], bytes]) -> bytes:
    """`compute()`, which must depend only on `tag` and on the content of these files."""
    value = recall(tag, map(_stat, paths))
    if value is None:
        before = list(map(_stat, paths))
        lasting = all(map(settled, before))
        value = compute()
        with contextlib.suppress(OSError):  # removed meanwhile
            after = [file_signature(_stat(path)) for path in paths]
            if lasting and after == list(map(file_signature, before)):
                keep(tag, before, value)
    return value
