"""Finds the store for a call, and keeps the local and the shared one in step."""

from __future__ import annotations

import contextlib
import functools
import os
import secrets
import time
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ..report import log, warn
from ..rules import index
from . import contents
from .entry import DamagedError, Header, check_body, check_rows, clues, lenders, read_header
from .layout import DIGESTS, Address, Shelf
from .limit import Limit
from .local import LocalStore
from .remote import RemoteStore
from .settings import max_size, secret, setting, switched_on

Location = str | os.PathLike[str] | None

_RESTS = (5, 20, 80, 300)  # seconds without the shared store, after each failure in a row
_REQUESTS_AT_ONCE = 16


def disabled() -> bool:
    return switched_on("FINGERPRINT_DISABLE")


def absolute(location: Location) -> str | None:
    """A location that means the same after a change of directory."""
    if location is None:
        return None
    text = os.fspath(location)
    if not text:
        raise ValueError("the store's location is empty")
    return text if "://" in text else os.path.abspath(os.path.expanduser(text))


def between(folder: str | None, url: str) -> Store:
    """A local store, or the default one, in front of a shared one."""
    local = open_store(folder).local
    return _store(local.folder, local.private, url)


def open_store(location: str | None) -> Store:
    """`location` is absolute, or None for the default. The digests of files are kept there too."""
    store = _locate(location)
    index.keep_in(store.digests, prepare=store.local.prepare)
    return store


def _locate(location: str | None) -> Store:
    if location and "://" not in location:
        return _store(location, False, None)
    configured = absolute(setting("FINGERPRINT_STORE") or None)
    if configured and "://" not in configured:
        return _store(configured, False, location)
    home = setting("HOME"), setting("XDG_CACHE_HOME")
    return _store(_default_folder(home), True, location or configured)


@functools.lru_cache(maxsize=1)
def _default_folder(home: tuple[str, str]) -> str:
    """`home` is what it depends on."""
    from platformdirs import user_cache_dir

    return user_cache_dir("fingerprint", appauthor=False)


@functools.lru_cache(maxsize=256)
def _store(folder: str, private: bool, url: str | None) -> Store:
    return Store(LocalStore(folder, private), RemoteStore(url) if url else None)


def _header(shelf: Shelf, address: Address) -> Header | None:
    try:
        with shelf.open(address.entry) as file:
            return read_header(file, address, secret())
    except (FileNotFoundError, NotADirectoryError, PermissionError, DamagedError):
        return None


class _Gone(OSError):
    """A local entry was pruned while it was to be shared."""


class Store:
    """A local store, perhaps in front of a shared one."""

    def __init__(self, local: LocalStore, remote: RemoteStore | None) -> None:
        self.local, self.remote = local, remote
        self.digests = local.path(DIGESTS)
        self._limit = Limit(local)
        self._failures: dict[str, int] = {}  # in a row, by action
        self._rest_until: dict[str, float] = {}
        self._warned: set[Hashable] = set()

    def warn_once(self, function: Hashable, topic: str, message: str) -> None:
        """Warn about a function, unless that has been done on this topic. Then it is logged."""
        if (function, topic) in self._warned:
            log.info("%s", message)
        else:
            self._warned.add((function, topic))
            warn(message)

    def hold(self, address: Address, owner: object = None) -> None:
        """Keep this process's size limit from evicting an entry that is in use.

        The hold lasts while `owner` lives, or without one until the process ends.
        """
        self.local.holds.add(address, owner)

    def make_room(self, address: Address, header: Header) -> None:
        """Keep to the size limit, now that this entry has been added."""
        if (most := max_size()) is not None:
            self._limit.enforce(most, {address, *lenders(header)})

    def shelves(self) -> list[Shelf]:
        return [self.local, self.remote] if self.remote else [self.local]

    def reachable_shelves(self) -> list[Shelf]:
        return [self.local] if self._resting("reach") else self.shelves()

    def variants(self, address: Address) -> list[Address]:
        """The variants of a key: the local ones, most recently used first, then the shared."""
        return list(dict.fromkeys(self.local.variants(address) + self.shared_variants(address)))

    def shared_variants(self, address: Address) -> list[Address]:
        if self.remote and not self._resting("reach"):
            with self._guard("reach"):
                return self.remote.variants(address)
        return []

    def headers(self, addresses: Iterable[Address]) -> dict[Address, Header]:
        """The checked headers of those entries that have one, here or in the shared store."""
        found = {address: _header(self.local, address) for address in addresses}
        missing = [address for address, header in found.items() if header is None]
        if missing and self.remote and not self._resting("reach"):
            with self._guard("reach"), ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
                shared = pool.map(functools.partial(_header, self.remote), missing)
                found.update(zip(missing, shared, strict=True))
        return {address: header for address, header in found.items() if header}

    def local_header(self, address: Address) -> Header | None:
        return _header(self.local, address)

    def shared_header(self, address: Address) -> Header | None:
        if self.remote and not self._resting("reach"):
            with self._guard("reach"):
                try:
                    with self.remote.open(address.entry) as file:
                        return read_header(file, address, secret())
                except FileNotFoundError:
                    pass
                except DamagedError as error:
                    self._ignore(self.remote, address, error)
        return None

    def _ignore(self, remote: RemoteStore, address: Address, error: DamagedError) -> None:
        warn(f"ignoring {address.entry} in {remote.shown}: {error}; computing it again")

    def peek(self, address: Address) -> Any:
        """The value of an entry that holds no dataset, without its Arrow files. Else None."""
        with contextlib.suppress(OSError, DamagedError):
            return contents.peek(self.local, address)
        if self.remote and not self._resting("reach"):
            with self._guard("reach"), contextlib.suppress(FileNotFoundError, DamagedError):
                return contents.peek(self.remote, address)
        return None

    def fetch(self, address: Address, work: str) -> bool:
        """Copy a checked entry, and those that it borrows from, out of the shared store."""
        remote = self.remote
        if remote is None or self._resting("reach"):
            return False
        with self._guard("reach"):
            try:
                self._download(remote, address, work)
            except FileNotFoundError:  # never there, or pruned meanwhile
                return False
            except DamagedError as error:
                self._ignore(remote, address, error)
                return False
            return True
        return False

    def _download(
        self, remote: RemoteStore, address: Address, work: str, borrow: bool = True
    ) -> None:
        if not remote.has(address):
            raise FileNotFoundError(address.entry)
        entry = os.path.join(work, secrets.token_hex(8))
        remote.download(address.entry, entry)
        with open(entry, "rb") as file:
            header = check_body(file, address)
        files = {name: f"{entry}-{name}" for name in header["files"]}
        for name, path in files.items():
            remote.download(f"{address.data}/{name}", path)
            with open(path, "rb") as file:
                check_rows(file, header["files"][name])
        for lender in self.local.lost_lenders(header) if borrow else ():
            self._download(remote, lender, work, borrow=False)
        self.local.publish(address, entry, files, origin=remote.ident)
        if header["parts"]:
            self.local.note(address, clues(header))
        own = {name: field for name, field in header.items() if borrow or name != "borrowed"}
        self.local.check_files(address, own, fresh=True)

    def share(self, address: Address, replace: bool = False) -> None:
        """Copy a local entry to the shared store, unless it has been there. Lenders go first."""
        remote = self.remote
        if remote is None or self._resting("reach") or self._resting("write to"):
            return
        if self.local.was_sent(address, remote.ident):
            return
        with self._guard("reach"):
            wanted = not remote.has(address) or replace or not self.is_shared(address)
            with self._guard("write to"), contextlib.suppress(_Gone):
                if wanted:
                    self._upload(remote, address, with_lenders=True)
                self.local.mark_sent(address, remote.ident)
        if address.variant and not remote.may_list:
            self.warn_once(
                remote.shown,
                "listing",
                f"cannot list {remote.shown}, so other machines will not find steps, nor calls "
                "that read files or change state; allow s3:ListBucket",
            )

    def is_shared(self, address: Address) -> bool:
        """Whether the shared store has a copy that would be accepted. Raises OSError."""
        assert self.remote
        return _header(self.remote, address) is not None

    def push(self, address: Address) -> None:
        """Copy a local entry, and the lenders that are not there yet. Raises OSError."""
        assert self.remote
        self._upload(self.remote, address, with_lenders=True)
        self.local.mark_sent(address, self.remote.ident)

    def _upload(self, remote: RemoteStore, address: Address, with_lenders: bool) -> None:
        header = _header(self.local, address)
        if header is None:
            raise _Gone(f"{address.entry} has gone, or is not signed")
        # Whatever they are marked with: the shared store may have been pruned since.
        for lender in lenders(header) if with_lenders else ():
            lent = self.local_header(lender) or {}
            if (_header(remote, lender) or {}).get("files") != lent.get("files"):
                self._upload(remote, lender, with_lenders=False)
                self.local.mark_sent(lender, remote.ident)
        for name in [*(f"{address.data}/{name}" for name in header["files"]), address.entry]:
            try:
                remote.upload(self.local.path(name), name)
            except FileNotFoundError:
                if os.path.exists(self.local.path(name)):  # then it is the bucket
                    raise
                raise _Gone(f"{name} has gone") from None
        if header["parts"]:
            remote.note(address, clues(header))

    def withdraw(self, address: Address) -> None:
        """Remove an entry that a newer result has replaced, here and in the shared store."""
        with contextlib.suppress(OSError):  # only the entry: a dataset may still use its rows
            os.remove(self.local.path(address.entry))
            self.local.workshop.drop_remains(address, rows=False)
        if self.remote and not self._resting("reach") and not self._resting("write to"):
            with self._guard("write to"), contextlib.suppress(PermissionError):
                self.remote.remove(address)

    def _resting(self, action: str) -> bool:
        return action in self._rest_until and time.monotonic() < self._rest_until[action]

    @contextlib.contextmanager
    def _guard(self, action: str) -> Iterator[None]:
        """Work goes on without the shared store, whatever its client raises."""
        assert self.remote
        try:
            yield
        except Warning:  # turned into an error by the user
            raise
        except Exception as error:
            if not self._resting(action):  # else another thread has met the same trouble
                failures = self._failures.get(action, 0)
                self._failures[action] = failures + 1
                self._rest_until[action] = time.monotonic() + _RESTS[min(failures, len(_RESTS) - 1)]
            shown = self.remote.shown
            message = f"cannot {action} {shown} ({error}); going on with the local store"
            self.warn_once(shown, action, message)
        else:
            self._failures.pop(action, None)
