"""Small values worked out from files, kept for as long as those files are unchanged.

The index is 256 text files. Each line is a key, a value and a checksum, and is added by an
append, so processes need no lock. A line that is lost or damaged is only worked out again.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import marshal
import operator
import os
import re
import stat
import sys
import time
from collections.abc import Callable, Iterable, Sequence

from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from .databases import opened

Signature = tuple[int, ...]

_LARGEST_SHARD = 1 << 20  # bytes, so the index holds about two million digests
_MOST_UNWRITTEN = 20_000
_SHORT_TICK = 0.02
_MOUNTS = "/proc/self/mountinfo"
_LOCAL = frozenset(b"bcachefs btrfs devtmpfs overlay proc ramfs sysfs tmpfs zfs".split())


# Changes with every write: programs can set the modification time, but not `st_ctime`.
file_signature: Callable[[os.stat_result], Signature] = operator.attrgetter(
    "st_dev", "st_ino", "st_size", "st_mtime_ns", "st_ctime_ns"
)
_stat = os.stat  # the real one, since the stand-in that a watch installs is slower


def status_of(path: str | os.PathLike[str]) -> os.stat_result:
    """A status by which to trust what was worked out from a file.

    A network file system answers `stat` from a cache that may be a minute old, and asks its server
    when a file is opened. Windows gives the time of the last change only for an open file.
    """
    status = _stat(path)
    if _is_local(status.st_dev) or not stat.S_ISREG(status.st_mode):
        return status
    try:
        with opened(path, status) as file:
            return os.fstat(file.fileno())
    except PermissionError:
        return status


@functools.cache
def _is_local(device: int) -> bool:
    """Only Linux says so. Elsewhere, each file is opened."""
    if sys.platform != "linux":
        return False
    if os.major(device):  # a block device
        return True
    try:
        with open(_MOUNTS, "rb") as mounts:
            found = re.search(rb"(?m)^\d+ \d+ 0:%d .* - (\S+)" % os.minor(device), mounts.read())
    except OSError:
        return False
    return found is None or found[1] in _LOCAL  # the parts of an overlay or a btrfs are not listed


def settled(status: os.stat_result, wait: bool = True) -> bool:
    """Whether any later write will change the signature of a file, by its `status_of`.

    A write in the same tick of the file system's clock would not, so a short tick is waited out.
    """
    if os.name == "nt" and (sys.version_info < (3, 12) or status.st_ctime <= 0):
        return False  # it is the time of creation, or the file system keeps none
    left = until_next_tick(status.st_ctime_ns)
    if wait and 0 < left <= _SHORT_TICK:
        time.sleep(left)
        return True
    return left <= 0


def until_next_tick(nanoseconds: int) -> float:
    """The seconds until the clock of a file system, which showed this time, has surely moved."""
    return nanoseconds / 1e9 + (_SHORT_TICK if nanoseconds % 1_000_000_000 else 2.0) - time.time()


class Index:
    """Without a folder, it lasts as long as the process."""

    def __init__(self, folder: str | None, prepare: Callable[[], object] | None = None) -> None:
        self.folder, self.prepare = folder, prepare
        self._shards: dict[str, dict[str, str]] = {}
        self._unwritten: collections.deque[str] = collections.deque()

    def get(self, key: str) -> bytes | None:
        line = self._shard(key[:2]).get(key)
        if line is None or line[-16:] != _checksum(key, line[:-16]):
            return None
        return bytes.fromhex(line[:-16])

    def set(self, key: str, value: bytes, later: bool = False) -> None:
        shard = self._shard(key[:2])
        if len(shard) > _LARGEST_SHARD // 32:
            shard.clear()
        shard[key] = line = value.hex() + _checksum(key, value.hex())
        if self.folder:
            self._unwritten.append(key + line)
            if not later or len(self._unwritten) >= _MOST_UNWRITTEN:
                self.flush()

    def flush(self) -> None:
        if not self._unwritten or not self.folder:
            return
        by_shard = collections.defaultdict(list)
        with contextlib.suppress(IndexError):  # other threads may take some too
            while line := self._unwritten.popleft():
                by_shard[line[:2]].append(f"\n{line}")
        with contextlib.suppress(OSError):  # a read-only store still works
            for name, lines in by_shard.items():
                self._append(self.folder, name, "".join(lines).encode())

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
        _index.flush()
        _index = _index_in(folder)
        _index.prepare = prepare


def key_of(tag: str, files: Iterable[os.stat_result]) -> str:
    """For what was worked out under `tag` from exactly these files."""
    # Version 2 is the last whose bytes do not depend on which objects are shared.
    return xxh3_128_hexdigest(marshal.dumps((tag, *map(file_signature, files)), 2))


def recall(key: str) -> bytes | None:
    return _index.get(key)


def keep(key: str, value: bytes, later: bool = False) -> None:
    """Only for files that were `settled` before they were read, and are unchanged since.

    With `later`, other processes may not see it until `flush`.
    """
    _index.set(key, value, later)


def flush() -> None:
    _index.flush()


def remembered(tag: str, paths: Sequence[str], compute: Callable[[], bytes]) -> bytes:
    """`compute()`, which must depend only on `tag` and on the content of these files."""
    value = recall(key_of(tag, map(status_of, paths)))
    if value is None:
        before = list(map(status_of, paths))
        lasting = all(map(settled, before))
        value = compute()
        with contextlib.suppress(OSError):  # removed meanwhile
            after = [file_signature(status_of(path)) for path in paths]
            if lasting and after == list(map(file_signature, before)):
                keep(key_of(tag, before), value)
    return value
