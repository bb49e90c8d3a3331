"""Finds the store for a call, and keeps the local and the shared one in step."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Iterator

from ..report import log, warn
from .entry import DamagedError, check_body, check_rows, read_header
from .layout import Address, Shelf
from .local import LocalStore
from .remote import RemoteStore

Location = str | os.PathLike[str] | None

_RETRY_SECONDS = 300


def disabled() -> bool:
    return os.environ.get("FINGERPRINT_DISABLE", "").lower() not in ("", "0", "false", "no", "off")


def absolute(location: Location) -> str | None:
    """A location that means the same after a change of directory."""
    if location is None:
        return None
    text = os.fspath(location)
    if not text:
        raise ValueError("the store's location is empty")
    return text if "://" in text else os.path.abspath(os.path.expanduser(text))


def open_store(location: str | None) -> Store:
    """`location` is absolute, or None for the default."""
    if location and "://" not in location:
        return _store(location, False, None)
    configured = absolute(os.environ.get("FINGERPRINT_STORE") or None)
    if configured and "://" not in configured:
        return _store(configured, False, location)
    from platformdirs import user_cache_dir

    return _store(user_cache_dir("fingerprint", appauthor=False), True, location or configured)


@functools.lru_cache(maxsize=256)
def _store(folder: str, private: bool, url: str | None) -> Store:
    return Store(LocalStore(folder, private), RemoteStore(url) if url else None)


class Store:
    """A local store, perhaps in front of a shared one."""

    def __init__(self, local: LocalStore, remote: RemoteStore | None) -> None:
        self.local, self.remote = local, remote
        self._failed: dict[str, float] = {}

    def shelves(self) -> list[Shelf]:
        return [self.local, self.remote] if self.remote else [self.local]

    def fetch(self, address: Address, work: str) -> bool:
        """Copy a checked entry from the shared store. Only for the holder of the key's lock."""
        remote = self.remote
        if remote is None or self._resting("reach"):
            return False
        with self._guard("reach"):
            if not remote.has(address):
                return False
            entry = os.path.join(work, "download")
            try:
                remote.download(address.entry, entry)
                with open(entry, "rb") as file:
                    header = check_body(file, address.key)
                files = {name: os.path.join(work, name) for name in header["files"]}
                for name, path in files.items():
                    remote.download(f"{address.data}/{name}", path)
                    with open(path, "rb") as file:
                        check_rows(file, header["files"][name])
            except FileNotFoundError:  # pruned meanwhile
                return False
            except DamagedError as error:
                warn(f"ignoring {address.entry} in {remote.shown}: {error}; computing it again")
                return False
            self.local.publish(address, entry, files)
            self.local.check_files(address, header, fresh=True)
            self.local.mark_sent(address, remote.ident)
            return True
        return False

    def share(self, address: Address, replace: bool) -> None:
        """Copy a local entry to the shared store, unless it has been there."""
        remote = self.remote
        if remote is None or self._resting("reach") or self._resting("write to"):
            return
        if self.local.was_sent(address, remote.ident):
            return
        with self._guard("reach"):
            wanted = not remote.has(address) or replace
            with self._guard("write to"):
                if wanted:
                    with self.local.open(address.entry) as file:
                        rows = read_header(file, address.key)["files"]
                    for name in [*(f"{address.data}/{name}" for name in rows), address.entry]:
                        remote.upload(self.local.path(name), name)
                self.local.mark_sent(address, remote.ident)

    def _resting(self, action: str) -> bool:
        return time.monotonic() - self._failed.get(action, -_RETRY_SECONDS) < _RETRY_SECONDS

    @contextlib.contextmanager
    def _guard(self, action: str) -> Iterator[None]:
        """Work goes on without the shared store, whatever its client raises."""
        assert self.remote
        try:
            yield
        except Warning:  # turned into an error by the user
            raise
        except Exception as error:
            message = (
                f"cannot {action} {self.remote.shown} ({error}); going on with the local store"
            )
            now = time.monotonic()
            first = self._failed.setdefault(action, now) is now
            self._failed[action] = now
            warn(message) if first else log.info(message)
