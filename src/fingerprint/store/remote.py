"""A store that many machines share, at any fsspec URL."""

from __future__ import annotations

import contextlib
import datetime
import os
import queue
import re
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from xxhash import xxh3_64_hexdigest

from .entry import files_in_use
from .layout import FOLDER, KEY, VARIANTS_FOLDER, Address, Listed, parse

T = TypeVar("T")

_PATIENCE = 5.0
# An object appears in these whole or not at all.
_ATOMIC = frozenset({"s3", "s3a", "gs", "gcs", "az", "abfs"})
_S3 = {"connect_timeout": 3, "read_timeout": 15, "retries": {"max_attempts": 1}}
_OWN = re.compile(rf"(entry|data/{KEY}\.arrow)(\.[0-9a-f]{{16}}\.tmp)?")
# No lock says whether a writer is still at work, so its leftovers wait this long.
_ABANDONED_AFTER = 24 * 3600


class _Object(NamedTuple):
    name: str
    address: Address
    size: int
    written: float


class RemoteStore:
    def __init__(self, url: str) -> None:
        self.url = url
        self.shown = re.sub(r"//[^/]*@", "//", url)  # without a password
        self.ident = xxh3_64_hexdigest(os.fsencode(url.rstrip("/")))
        self._protocol = url.partition("://")[0]
        try:
            import fsspec

            fsspec.get_filesystem_class(self._protocol.partition("::")[0])
        except ImportError as error:
            hint = "; install the extra [s3]" if self._protocol.startswith("s3") else ""
            raise ImportError(f"the store {self.shown} cannot be used: {error}{hint}") from error
        self._connections: dict[int, tuple[Any, str]] = {}

    def _connect(self) -> tuple[Any, str]:
        """The file system and the root in it. One inherited through fork does not work."""
        if os.getpid() not in self._connections:
            import fsspec

            # The listing cache would hide what other machines write.
            options: dict[str, Any] = {"use_listings_cache": False, "skip_instance_cache": True}
            if self._protocol in ("s3", "s3a"):
                options["config_kwargs"] = _S3 | fsspec.config.conf.get("s3", {}).get(
                    "config_kwargs", {}
                )
            elif self._protocol in ("sftp", "ssh"):  # these hand unknown options to paramiko
                options = {}
            fs, path = fsspec.core.url_to_fs(self.url, **options)
            if self._protocol in ("s3", "s3a"):
                fs.retries = 2
            self._connections[os.getpid()] = fs, path.rstrip("/")
        return self._connections[os.getpid()]

    def has(self, address: Address) -> bool:
        """Raises within seconds if the store cannot be reached."""

        def look() -> bool:
            fs, root = self._connect()
            try:
                fs.info(f"{root}/{address.entry}")
            except FileNotFoundError:
                return False
            return True

        return _in_time(look)

    def open(self, name: str) -> Any:
        fs, root = self._connect()
        return fs.open(f"{root}/{name}", "rb", block_size=1 << 16)

    def download(self, name: str, target: str) -> None:
        fs, root = self._connect()
        fs.get_file(f"{root}/{name}", target)

    def upload(self, source: str, name: str) -> None:
        # Never through open(..., "wb"), which publishes what it has if it is interrupted.
        fs, root = self._connect()
        target = f"{root}/{name}"
        if self._protocol in _ATOMIC:
            fs.put_file(source, target)
            return
        temporary = f"{target}.{secrets.token_hex(8)}.tmp"
        fs.makedirs(target.rpartition("/")[0], exist_ok=True)
        fs.put_file(source, temporary)
        fs.mv(temporary, target)

    def _objects(self, *folders: str) -> Iterator[_Object]:
        fs, root = self._connect()
        for folder in folders:
            for path, facts in fs.find(f"{root}/{folder}", detail=True).items():
                name = folder + path.rpartition(folder)[2]
                address, rest = parse(name) or (None, "")
                if address and _OWN.fullmatch(rest):
                    yield _Object(name, address, facts["size"], _modified(facts))

    def _everything(self, group: str | None = None) -> list[_Object]:
        self.has(Address("fn-_", "0" * 32))
        below = f"/{group}" if group else ""
        return list(self._objects(FOLDER + below, VARIANTS_FOLDER + below))

    def variants(self, address: Address) -> list[Address]:
        """The key's variants, newest first."""
        found = sorted(self._objects(address.variants), key=lambda item: -item.written)
        return [item.address for item in found if item.name.endswith(".entry")]

    def entries(self, group: str | None = None) -> Iterator[Listed]:
        sizes: defaultdict[Address, int] = defaultdict(int)
        written = {}
        for item in self._everything(group):
            sizes[item.address] += item.size
            if item.name.endswith(".entry"):
                written[item.address] = item.written
        return (Listed(address, sizes[address], when) for address, when in written.items())

    def remove(self, address: Address) -> bool:
        fs, root = self._connect()
        for name in [address.entry, *(item.name for item in self._objects(address.data))]:
            with contextlib.suppress(FileNotFoundError):
                fs.rm_file(f"{root}/{name}")
        return True

    def sweep(self) -> None:
        """Remove what killed writers, and those that lost a race, left behind."""
        for item in self._everything():
            if item.name.endswith(".entry") or time.time() - item.written < _ABANDONED_AFTER:
                continue
            if item.name.rpartition("/")[2] not in files_in_use(self, item.address):
                fs, root = self._connect()
                fs.rm_file(f"{root}/{item.name}")


def _modified(facts: dict[str, Any]) -> float:
    names = ("LastModified", "last_modified", "mtime", "created")
    when = next((facts[name] for name in names if facts.get(name)), time.time())
    return when.timestamp() if isinstance(when, datetime.datetime) else float(when)


def _in_time(work: Callable[[], T]) -> T:
    """Clients retry for minutes, and each has options of its own to stop that."""
    answers: queue.SimpleQueue[tuple[Any, Exception | None]] = queue.SimpleQueue()

    def run() -> None:
        try:
            answers.put((work(), None))
        except Exception as error:
            answers.put((None, error))

    threading.Thread(target=run, daemon=True).start()
    try:
        result, error = answers.get(timeout=_PATIENCE)
    except queue.Empty:
        raise TimeoutError(f"no answer in {_PATIENCE:.0f} seconds") from None
    if error:
        raise ConnectionError(f"{type(error).__name__}: {error}") from error
    return result  # type: ignore[no-any-return]
