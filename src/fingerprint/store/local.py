"""A store in a folder."""

from __future__ import annotations

import contextlib
import io
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

from ..rules.index import file_signature, settled
from . import folders, tallies
from .entry import DamagedError, Header, check_rows, lenders, rows_of, sign
from .holds import Holds
from .layout import FOLDER, SIZE_TALLY, VARIANTS_FOLDER, Address, Listed, hits_of, recent_of
from .leftovers import Workshop
from .settings import secret

_SMALL_FILE = 1 << 15
_READ = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_RECENT_BYTES = 16 << 20
_PER_CLUE = 8


class LocalStore:
    def __init__(self, folder: str, private: bool = False) -> None:
        self.folder, self.private = folder, private
        self.workshop = Workshop(self)
        self.lock = self.workshop.lock
        self.holds = Holds()

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def prepare(self) -> None:
        """Make the store's folders."""
        mode = 0o700 if self.private else 0o777
        if not os.path.isdir(self.folder):
            os.makedirs(self.folder, mode, exist_ok=True)
            folders.ignore_in_git(self.folder)
        for name in (FOLDER, VARIANTS_FOLDER):
            os.makedirs(self.path(name), mode, exist_ok=True)

    def _make_folder(self, name: str) -> None:
        self.prepare()
        os.makedirs(self.path(name), exist_ok=True)
        if not folders.is_ignored_in_git(self.folder):  # the user's own, perhaps with other files
            for ours in (FOLDER, VARIANTS_FOLDER):
                folders.ignore_in_git(self.path(ours))

    def open(self, name: str) -> BinaryIO:
        """A small file takes three system calls, which makes a hit quick."""
        descriptor = os.open(f"{self.folder}/{name}", _READ)
        try:
            start = os.read(descriptor, _SMALL_FILE)
            if len(start) < _SMALL_FILE:
                return io.BytesIO(start)
            os.lseek(descriptor, 0, os.SEEK_SET)
            return open(os.dup(descriptor), "rb")
        finally:
            os.close(descriptor)

    def publish(self, address: Address, entry: str, files: dict[str, str]) -> None:
        """Move finished files into place. The entry goes last, since readers look for it."""
        counted = os.access(self.path(SIZE_TALLY), os.F_OK)  # only once a limit has been set
        size = sum(map(os.path.getsize, [entry, *files.values()])) if counted else 0
        # The holder of a key's lock may write the variants of any key. A variant's own lock keeps
        # a sweep from taking its rows for leftovers.
        lock = self.lock(address) if address.variant and files else None
        while lock and not lock.try_acquire():
            time.sleep(0.002)
        try:
            if files:
                self.workshop.drop_replaced_rows(address, keep=files)
            for name, source in files.items():
                with open(source, "r+b") as file:  # Windows syncs only what is open for writing
                    os.fsync(file.fileno())  # a hit does not read these again
                self._move(source, f"{address.data}/{name}")
            self._move(entry, address.entry)
        finally:
            if lock:
                lock.release()
        sent = self._sent(address)
        if os.access(sent, os.F_OK):
            folders.discard(sent)
        if counted:
            self._grow(size)

    def _grow(self, size: int) -> None:
        with contextlib.suppress(OSError):
            tallies.add(self.path(SIZE_TALLY), size, create=False)

    def _move(self, source: str, name: str) -> None:
        for tries_left in (3, 2, 1, 0):  # a sweep may remove an empty folder at any moment
            try:
                return os.replace(source, self.path(name))
            except FileNotFoundError:
                if not tries_left:
                    raise
                with contextlib.suppress(FileNotFoundError):
                    self._make_folder(name.rpartition("/")[0])

    def keep_values(self, address: Address, snapshot: bytes, work: str) -> None:
        temporary = os.path.join(work, "values")
        with open(temporary, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(snapshot)
        self._move(temporary, address.values)
        self._grow(len(snapshot))

    def touch(self, address: Address, header: Header) -> None:
        """Note a use. Lenders come last, so that they are pruned after the entries that borrow."""
        for used in (address, *lenders(header)):
            try:  # noqa: SIM105, since `suppress` is slow
                os.utime(f"{self.folder}/{used.entry}")
            except OSError:  # a read-only store still serves hits
                pass

    def count_hit(self, group: str, function: str, seconds: float) -> None:
        self._add_to(hits_of(group, function), tallies.add, seconds)

    def _add_to(self, name: str, add: Callable[[str, Any], object], what: Any) -> None:
        """Add to a file that the store can do without."""
        try:
            add(f"{self.folder}/{name}", what)
        except FileNotFoundError:
            with contextlib.suppress(OSError):
                self._make_folder(name.rpartition("/")[0])
                add(self.path(name), what)
        except OSError:
            pass

    def hits(self, group: str, function: str) -> tuple[int, float]:
        """How many hits a function has had, and the seconds that they saved."""
        with contextlib.suppress(OSError):
            count, seconds = tallies.total(self.path(hits_of(group, function)))
            return int(count), seconds
        return 0, 0.0

    def note(self, address: Address, clues: Iterable[str]) -> None:
        """Let `similar` find an entry."""
        line = f"{address.key}{address.variant} {' '.join(clues)}\n".encode()
        self._add_to(recent_of(address.group), tallies.append, line)

    def similar(self, group: str, clues: Iterable[str]) -> list[Address]:
        """For each clue, the last entries that were noted with it. Some may have gone."""
        try:
            with open(self.path(recent_of(group)), "rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - _RECENT_BYTES))
                lines = file.read()
        except OSError:
            return []
        found = []
        for clue in [*clues, ""]:  # every line has the last one
            end = len(lines)
            for _ in range(_PER_CLUE):
                place = lines.rfind(f" {clue}".encode(), 0, end)
                if place < 0:
                    break
                end = lines.rfind(b"\n", 0, place) + 1
                found.append(Address.named(group, lines[end : lines.index(b" ", end)]))
        return [address for address in dict.fromkeys(found) if address]

    def check_files(self, address: Address, header: Header, fresh: bool = False) -> None:
        """Check an entry's Arrow files, unless they are unchanged since the last check.

        `fresh` files were just hashed by their writer.
        """
        if not header["files"] and "borrowed" not in header:
            return
        key = secret()
        for owner in (address, *lenders(header)):
            self.holds.hand_out(owner)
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
            with contextlib.suppress(OSError), self.open(f"{name}.checked") as file:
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
        folder, used = self.path(address.variants), {}
        if not os.access(folder, os.F_OK):  # most keys have none, and this is the quickest way
            return []
        for variant, items in folders.by_stem(folder).items():
            with contextlib.suppress(KeyError, OSError):  # unfinished, or pruned meanwhile
                used[address._replace(variant=variant)] = items["entry"].stat().st_mtime_ns
        return sorted(used, key=used.__getitem__, reverse=True)

    def entries(self, group: str | None = None) -> Iterator[Listed]:
        for address, items in folders.stems(self.folder, group):
            entry = items.get("entry")
            if entry and entry.is_file(follow_symlinks=False):
                parts = [items[suffix] for suffix in ("entry", "values") if suffix in items]
                if "data" in items:
                    parts += folders.data_files(self.path(address.data))
                with contextlib.suppress(FileNotFoundError):  # pruned meanwhile
                    size = sum(part.stat().st_size for part in parts)
                    yield Listed(address, size, entry.stat().st_mtime)

    def remove(self, address: Address) -> bool:
        """False if the entry is being written, or is gone already. Open files stay readable."""
        lock = self.lock(address) if os.path.exists(self.path(address.data)) else None
        if lock and not lock.try_acquire():
            return False
        try:
            os.remove(self.path(address.entry))
        except FileNotFoundError:
            return False
        else:
            self.workshop.drop_remains(address, rows=lock is not None)
            return True
        finally:
            if lock:
                lock.release()

    def sweep(self, group: str | None = None) -> None:
        self.workshop.sweep(group)
