"""A store in a folder."""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator
from typing import Any, BinaryIO

from ..rules.files import file_signature, settled
from .entry import DamagedError, Header, check_rows, files_in_use, lenders, rows_of, secret, sign
from .layout import FOLDER, GROUP, KEY, ROWS_FILE, VARIANTS_FOLDER, Address, Listed
from .locks import KeyLock

_ENTRY = re.compile(rf"({KEY})\.entry")
_PART = re.compile(rf"({KEY})\.(entry|data|sent)")
_WORK = re.compile(rf"({GROUP})\.({KEY})(?:-({KEY}))?\.(lock|[0-9a-f]{{16}})")
# datasets puts its own cache files beside the rows that they come from. They go with those.
_OWN_DATA = re.compile(rf"{KEY}\.arrow(\.checked)?|cache-[0-9a-z_]+\.arrow")
_SWEEP_SECONDS = 60
_SMALL_FILE = 1 << 15


class LocalStore:
    def __init__(self, folder: str, private: bool = False) -> None:
        self.folder, self.private = folder, private
        self._work = os.path.join(folder, FOLDER, "work")
        self._swept = -float("inf")

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def open(self, name: str) -> BinaryIO:
        """A small file takes three system calls, which makes a hit quick."""
        descriptor = os.open(self.path(name), os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            start = os.read(descriptor, _SMALL_FILE)
            if len(start) < _SMALL_FILE:
                return io.BytesIO(start)
            os.lseek(descriptor, 0, os.SEEK_SET)
            return open(os.dup(descriptor), "rb")
        finally:
            os.close(descriptor)

    def lock(self, address: Address) -> KeyLock:
        if self.private:
            os.makedirs(self.folder, 0o700, exist_ok=True)
            for name in (FOLDER, VARIANTS_FOLDER):
                os.makedirs(self.path(name), 0o700, exist_ok=True)
        return KeyLock(f"{self._work_stem(address)}.lock")

    def _work_stem(self, address: Address) -> str:
        variant = f"-{address.variant}" if address.variant else ""
        return os.path.join(self._work, f"{address.group}.{address.key}{variant}")

    def workspace(self, address: Address) -> str:
        """A folder for unfinished files. It is safe from sweeps while the key's lock is held."""
        if time.monotonic() - self._swept > _SWEEP_SECONDS:
            self.sweep()
        path = f"{self._work_stem(address)}.{secrets.token_hex(8)}"
        os.makedirs(path)
        return path

    def publish(self, address: Address, entry: str, files: dict[str, str]) -> None:
        """Move finished files into place. The entry goes last, since readers look for it.

        Rows that it replaces stay until it is removed, because a dataset may still use them.
        """
        # The holder of a key's lock may write the variants of any key. A variant's own lock keeps
        # a sweep from taking its rows for leftovers.
        lock = self.lock(address)
        while address.variant and files and not lock.try_acquire():
            time.sleep(0.002)
        try:
            folder = address.data if files else address.entry.rpartition("/")[0]
            os.makedirs(self.path(folder), exist_ok=True)
            for name, source in files.items():
                with open(source, "r+b") as file:  # Windows syncs only what is open for writing
                    os.fsync(file.fileno())  # a hit does not read these again
                os.replace(source, self.path(f"{address.data}/{name}"))
            os.replace(entry, self.path(address.entry))
        finally:
            lock.release()
        with contextlib.suppress(FileNotFoundError):
            os.remove(self._sent(address))

    def touch(self, address: Address, header: Header) -> None:
        """Note a use. Lenders come last, so that they are pruned after the entries that borrow."""
        for used in (address, *lenders(header)):
            with contextlib.suppress(OSError):  # a read-only store still serves hits
                os.utime(self.path(used.entry))

    def check_files(self, address: Address, header: Header, fresh: bool = False) -> None:
        """Check an entry's Arrow files, unless they are unchanged since the last check.

        `fresh` files were just hashed by their writer.
        """
        key = secret()
        for name, expected in rows_of(address, header).items():
            path, own = self.path(name), name.startswith(address.data)
            try:
                status = os.stat(path)
            except FileNotFoundError:
                if not own:  # its lender was pruned, which is no damage
                    raise
                raise DamagedError("its rows are missing") from None
            facts = json.dumps([file_signature(status)[1:], expected]).encode()
            stamp = facts + sign(facts, key)
            with contextlib.suppress(OSError), open(f"{path}.checked", "rb") as file:
                if file.read() == stamp:
                    continue
            lasting = settled(status)
            if not (fresh and own):
                with open(path, "rb") as file:
                    check_rows(file, expected)
            if lasting:
                with contextlib.suppress(OSError), open(f"{path}.checked", "wb") as note:
                    note.write(stamp)

    def _sent(self, address: Address) -> str:
        return self.path(f"{address.stem}.sent")

    def was_sent(self, address: Address, remote: str) -> bool:
        with contextlib.suppress(OSError), open(self._sent(address)) as file:
            return remote in file.read().split()
        return False

    def mark_sent(self, address: Address, remote: str) -> None:
        with contextlib.suppress(OSError), open(self._sent(address), "a") as file:
            file.write(f"{remote}\n")

    def variants(self, address: Address) -> list[Address]:
        """The key's variants, most recently used first."""
        used = {}
        for item in _listing(self.path(address.variants)):
            if match := _ENTRY.fullmatch(item.name):
                with contextlib.suppress(FileNotFoundError):  # pruned meanwhile
                    used[address._replace(variant=match[1])] = item.stat().st_mtime_ns
        return sorted(used, key=used.__getitem__, reverse=True)

    def entries(self, group: str | None = None) -> Iterator[Listed]:
        for address, items in self._stems(group):
            entry = items.get("entry")
            if entry and entry.is_file(follow_symlinks=False):
                rows = self._data_files(address) if "data" in items else []
                with contextlib.suppress(FileNotFoundError):  # pruned meanwhile
                    size = sum(part.stat().st_size for part in (entry, *rows))
                    yield Listed(address, size, entry.stat().st_mtime)

    def _stems(self, group: str | None = None) -> Iterator[tuple[Address, dict[str, Any]]]:
        """Every address that has something on disk, and those things by suffix."""
        for folder in _folders(self.path(FOLDER), group or GROUP):
            for key, items in _by_stem(folder.path).items():
                yield Address(folder.name, key), items
        for folder in _folders(self.path(VARIANTS_FOLDER), group or GROUP):
            for inner in _folders(folder.path, KEY):
                for variant, items in _by_stem(inner.path).items():
                    yield Address(folder.name, inner.name, variant), items

    def remove(self, address: Address) -> bool:
        """False if the entry is being written, or is gone already. Open files stay readable."""
        lock = self.lock(address)
        if os.path.exists(self.path(address.data)) and not lock.try_acquire():
            return False
        try:
            os.remove(self.path(address.entry))
        except FileNotFoundError:
            return False
        else:
            self._drop_data(address, keep=set())
            with contextlib.suppress(FileNotFoundError):
                os.remove(self._sent(address))
            return True
        finally:
            lock.release()

    def sweep(self) -> None:
        """Clear up after writers that were killed."""
        self._swept = time.monotonic()
        matches = (_WORK.fullmatch(item.name) for item in _listing(self._work))
        for address in {Address(*match.groups("")[:3]) for match in matches if match}:
            lock = self.lock(address)
            with contextlib.suppress(OSError):
                if lock.try_acquire():
                    try:
                        self.clear_leftovers(address)
                    finally:
                        lock.release()

    def clear_leftovers(self, address: Address) -> None:
        """Only for the holder of the key's lock."""
        for item in _listing(self._work):
            match = _WORK.fullmatch(item.name)
            if match and match.groups("")[:3] == address and match[4] != "lock":
                self._drop_data(address, keep=files_in_use(self, address))
                shutil.rmtree(item.path, ignore_errors=True)

    def _data_files(self, address: Address) -> list[os.DirEntry[str]]:
        folder = self.path(address.data)
        items = [] if os.path.islink(folder) else _listing(folder)
        return [item for item in items if _OWN_DATA.fullmatch(item.name)]

    def _drop_data(self, address: Address, keep: set[str]) -> None:
        for item in self._data_files(address):
            match = ROWS_FILE.match(item.name)
            if not keep or (match and match[0] not in keep):
                with contextlib.suppress(FileNotFoundError):
                    os.remove(item.path)
        with contextlib.suppress(OSError):  # still in use, or someone else put a file there
            os.rmdir(self.path(address.data))


def _folders(parent: str, pattern: str) -> list[Any]:
    named = (item for item in _listing(parent) if re.fullmatch(pattern, item.name))
    return [item for item in named if item.is_dir(follow_symlinks=False)]


def _by_stem(folder: str) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for item in _listing(folder):
        if match := _PART.fullmatch(item.name):
            found.setdefault(match[1], {})[match[2]] = item
    return found


def _listing(folder: str) -> list[Any]:
    try:
        with os.scandir(folder) as items:
            return list(items)
    except (FileNotFoundError, NotADirectoryError):
        return []
