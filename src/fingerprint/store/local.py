"""A store in a folder."""

from __future__ import annotations

import collections
import contextlib
import filecmp
import io
import json
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

from ..rules.index import file_signature, settled, status_of
from . import folders, hints, tallies
from .entry import DamagedError, Header, check_rows, files_in_use, lenders, rows_of, sign
from .holds import Holds
from .layout import FOLDER, SIZE_TALLY, VARIANTS_FOLDER, Address, Listed, hits_of, recent_of
from .leftovers import Workshop
from .settings import secret

_SMALL_FILE = 1 << 15
_READ = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_MOST_UNNOTED = 500
_OWN = "own"  # the first word of a `.sent` file, unless the entry was fetched
_PAUSES = (0.0, 0.0, 0.01, 0.1, 0.3)  # between tries to move a file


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
        path = f"{self.folder}/{name}"
        try:
            descriptor = os.open(path, _READ)
            try:
                start = os.read(descriptor, _SMALL_FILE)
                if len(start) < _SMALL_FILE:
                    return io.BytesIO(start)
                os.lseek(descriptor, 0, os.SEEK_SET)
                return open(os.dup(descriptor), "rb")
            finally:
                os.close(descriptor)
        except (IsADirectoryError, PermissionError):  # the second is what Windows says
            if os.path.isdir(path):
                raise FileNotFoundError(f"{path} is a folder") from None
            raise

    def publish(
        self, address: Address, entry: str, files: dict[str, str], origin: str = ""
    ) -> None:
        """Move finished files into place. The entry goes last, since readers look for it.

        `origin` is the shared store that they were fetched from, if any.
        """
        counted = os.access(self.path(SIZE_TALLY), os.F_OK)  # only once a limit has been set
        before = self._size_with_folder(address) if counted else 0
        # The holder of a key's lock may write the variants of any key. A variant's own lock keeps
        # a sweep from taking its rows for leftovers.
        lock = self.lock(address) if address.variant and files else None
        while lock and not lock.try_acquire():
            time.sleep(0.002)
        try:
            if files:
                self.workshop.drop_replaced_rows(address, keep=files)
            for name, source in files.items():
                self._move_rows(source, f"{address.data}/{name}")
            if origin:  # first, so that a fetched entry never passes for our own
                self._mark_fetched(address, origin, f"{entry}.sent")
            self._move(entry, address.entry)
        finally:
            if lock:
                lock.release()
        marked = os.access(self._sent(address), os.F_OK)
        if marked and not origin:
            folders.discard(self._sent(address))
        elif origin and not marked:  # a sweep took the mark for a leftover
            self._mark_fetched(address, origin, f"{entry}.sent")
        if counted:
            self._grow(self._size_with_folder(address) - before)

    def rewrite(self, address: Address, entry: str) -> None:
        """Replace an entry by one with the same content, which no shared store has seen."""
        status = os.stat(self.path(address.entry))
        os.utime(entry, ns=(status.st_atime_ns, status.st_mtime_ns))
        self._move(entry, address.entry)
        if self.was_fetched(address):
            os.truncate(self._sent(address), 0)
        else:
            folders.discard(self._sent(address))

    def _size_with_folder(self, address: Address) -> int:
        """What `publish` can change of the store's size."""
        paths: list[str | folders.Item] = [self.path(address.entry), self.path(address.data)]
        paths += folders.data_files(self.path(address.data))
        if address.variant:
            paths.append(self.path(address.variants))
        return sum(map(folders.disk_size, paths))

    def _grow(self, size: int) -> None:
        with contextlib.suppress(OSError):
            tallies.add(self.path(SIZE_TALLY), size, create=False)

    def _move_rows(self, source: str, name: str) -> None:
        """Windows neither renames nor replaces a file that is mapped."""
        _sync(source)
        try:
            self._move(source, name, pauses=_PAUSES[:2])
        except PermissionError:
            target = self.path(name)
            if not (os.path.exists(target) and filecmp.cmp(source, target, shallow=False)):
                copy = shutil.copyfile(source, f"{source}.copy")
                _sync(copy)
                self._move(copy, name)

    def _move(self, source: str, name: str, pauses: Iterable[float] = _PAUSES) -> None:
        target = self.path(name)
        for pause in pauses:
            try:
                return os.replace(source, target)
            except FileNotFoundError:  # a sweep may remove an empty folder at any moment
                with contextlib.suppress(FileNotFoundError):
                    self._make_folder(name.rpartition("/")[0])
            except (IsADirectoryError, PermissionError):
                if os.path.isdir(target):
                    _clear_away(target)
                else:  # on Windows, a reader has it open
                    time.sleep(pause)
        return os.replace(source, target)

    def keep_values(self, address: Address, snapshot: bytes, work: str) -> None:
        temporary = os.path.join(work, "values")
        with open(temporary, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(snapshot)
        self._move(temporary, address.values)
        self._grow(folders.disk_size(self.path(address.values)))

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
        self._add_to(recent_of(address.group), hints.add, line)

    def similar(self, group: str, clues: Iterable[str]) -> list[Address]:
        """For each clue, the last entries that were noted with it. Some may have gone."""
        return hints.find(self.path(recent_of(group)), group, list(clues))

    def unnoted(self, group: str) -> list[Address]:
        folder = self.path(f"{FOLDER}/{group}")
        latest = _by_last_use(folder, folders.entry_stems(folder))[:_MOST_UNNOTED]
        return [Address(group, key) for key in latest]

    def lost_lenders(self, header: Header) -> list[Address]:
        """The entries that no longer hold the rows which this one borrows from them."""
        lost = []
        for lender in lenders(header):
            wanted = {name for name in header["borrowed"] if name.startswith(lender.data)}
            held = {f"{lender.data}/{name}" for name in files_in_use(self, lender)}
            if not (wanted <= held and all(map(os.path.exists, map(self.path, wanted)))):
                lost.append(lender)
        return lost

    def check_files(self, address: Address, header: Header, fresh: bool = False) -> None:
        """Check an entry's Arrow files, unless they are unchanged since the last check.

        `fresh` files were just hashed by their writer.
        """
        if not header["files"] and "borrowed" not in header:
            return
        if lost := self.lost_lenders(header):  # pruned, which is no damage
            raise FileNotFoundError(f"{lost[0].entry}, whose rows it uses, has gone")
        key = secret()
        for owner in (address, *lenders(header)):
            self.holds.hand_out(owner)
        for name, expected in rows_of(address, header).items():
            path, own = self.path(name), name.startswith(address.data)
            try:
                status = status_of(path)
            except FileNotFoundError:
                if not own:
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

    def _sent_to(self, address: Address) -> list[str]:
        with open(self._sent(address), errors="replace") as file:
            return file.read().split()

    def was_sent(self, address: Address, remote: str) -> bool:
        with contextlib.suppress(OSError):
            return remote in self._sent_to(address)
        return False

    def mark_sent(self, address: Address, remote: str) -> None:
        first = "" if os.access(self._sent(address), os.F_OK) else f"{_OWN}\n"
        with contextlib.suppress(OSError), open(self._sent(address), "a") as file:
            file.write(f"{first}{remote}\n")

    def _mark_fetched(self, address: Address, origin: str, temporary: str) -> None:
        with open(temporary, "w") as file:
            file.write(f"{origin}\n")
        self._move(temporary, f"{address.stem}.sent")

    def was_fetched(self, address: Address) -> bool:
        """Or may have been: earlier releases marked what they sent and what they fetched alike."""
        with contextlib.suppress(FileNotFoundError):
            return self._sent_to(address)[:1] != [_OWN]
        return False

    def variants(
        self, address: Address, choose: Callable[[list[str]], Iterable[str]] = iter
    ) -> list[Address]:
        """The key's variants, or those of them that are chosen, most recently used first."""
        folder = self.path(address.variants)
        if not os.access(folder, os.F_OK):  # most keys have none, and this is the quickest way
            return []
        found = _by_last_use(folder, choose(folders.entry_stems(folder)))
        return [Address(address.group, address.key, variant) for variant in found]

    def entries(self, group: str | None = None) -> Iterator[Listed]:
        """With the room that each takes on disk. Variants share that of their folder equally."""
        by_key = collections.defaultdict(list)
        for address, items in folders.stems(self.folder, group):
            entry = items.get("entry")
            if entry and entry.is_file(follow_symlinks=False):
                parts = list(items.values())
                if "data" in items:
                    parts += folders.data_files(self.path(address.data))
                with contextlib.suppress(FileNotFoundError):  # pruned meanwhile
                    size = sum(map(folders.disk_size, parts))
                    listed = Listed(address, size, entry.stat().st_mtime)
                    by_key[address.variant and address.variants].append(listed)
        for folder, found in by_key.items():
            common = folders.size_without_variants(self.path(folder)) if folder else 0
            yield from (item._replace(size=item.size + common // len(found)) for item in found)

    def remove(self, address: Address) -> bool:
        """False if the entry is in use, or is gone already. Open files stay readable."""
        lock = self.lock(address) if os.path.exists(self.path(address.data)) else None
        if lock and not lock.try_acquire():
            return False
        try:
            os.remove(self.path(address.entry))
        except FileNotFoundError:
            return False
        except PermissionError:
            if os.access(os.path.dirname(self.path(address.entry)), os.W_OK):
                return False  # it is open on Windows, or another user's
            raise
        else:
            self.workshop.drop_remains(address, rows=lock is not None)
            return True
        finally:
            if lock:
                lock.release()

    def sweep(self, group: str | None = None) -> None:
        self.workshop.sweep(group)


def _by_last_use(folder: str, stems: Iterable[str]) -> list[str]:
    used = {}
    for stem in stems:
        with contextlib.suppress(OSError):  # pruned meanwhile
            used[stem] = os.stat(f"{folder}/{stem}.entry").st_mtime_ns
    return sorted(used, key=used.__getitem__, reverse=True)


def _sync(path: str) -> None:
    """For rows, which a hit does not read again."""
    with open(path, "r+b") as file:  # Windows syncs only what is open for writing
        os.fsync(file.fileno())


def _clear_away(folder: str) -> None:
    """A folder in the place of a file of ours. What it holds is not ours to remove."""
    try:
        os.rmdir(folder)
    except OSError:
        os.rename(folder, f"{folder}.moved-{secrets.token_hex(4)}")
