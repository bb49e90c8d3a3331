"""A store that many machines share, at any fsspec URL."""

from __future__ import annotations

import contextlib
import datetime
import io
import os
import re
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

from xxhash import xxh3_64_hexdigest

from .client import Client
from .entry import files_in_use
from .layout import FOLDER, GROUP, KEY, UPKEEP, VARIANTS_FOLDER, Address, Listed, parse, recent_of

# An object appears in these whole or not at all.
_ATOMIC = frozenset({"s3", "s3a", "gs", "gcs", "az", "abfs"})
_OWN = re.compile(rf"(entry|data/{KEY}\.arrow)(\.[0-9a-f]{{16}}\.tmp)?")
_NOTE = re.compile(rf"{VARIANTS_FOLDER}/({GROUP})/recent/\w+/((?:{KEY}){{1,2}})")
# No lock says whether a writer is still at work, so its leftovers wait this long.
_ABANDONED_AFTER = 24 * 3600
_BLOCK, _LARGEST_REQUEST = 1 << 16, 1 << 20
_ANY = "any"  # the clue for an entry of each process
_PER_CLUE, _MOST_UNNOTED = 2, 3


class _Object(NamedTuple):
    name: str
    size: int
    written: float
    address: Address
    is_note: bool = False


class RemoteStore:
    def __init__(self, url: str) -> None:
        self._client = Client(url)
        self.shown = self._client.shown
        self.ident = xxh3_64_hexdigest(os.fsencode(url.rstrip("/")))
        self.may_list = True
        self._noted: set[str] = set()

    def _size(self, name: str) -> int:
        """Raises within seconds if the store cannot be reached."""
        try:
            return int(self._client.ask(lambda fs, root: fs.info(f"{root}/{name}"))["size"])
        except PermissionError as error:  # what S3 tells those who may not list, of a missing key
            raise FileNotFoundError(*error.args) from None

    def has(self, address: Address) -> bool:
        with contextlib.suppress(FileNotFoundError):
            self._size(address.entry)
            return True
        return False

    def open(self, name: str) -> BinaryIO:
        def read(start: int, end: int) -> Any:
            return self._client.ask(
                lambda fs, root: fs.cat_file(f"{root}/{name}", start=start, end=end)
            )

        size = self._size(name)
        if size <= _BLOCK:
            return io.BytesIO(read(0, size) if size else b"")
        return io.BufferedReader(_Ranges(read, size), _BLOCK)

    def download(self, name: str, target: str) -> None:
        from fsspec.callbacks import Callback

        # Some clients make the file late, or at its full size at once. Others call no callback.
        callback = Callback()
        # Parts that s3fs fetches side by side show no progress until each is whole.
        options = {"max_concurrency": 1} if self._client.is_s3 else {}
        self._client.transfer(
            lambda fs, root: fs.get_file(f"{root}/{name}", target, callback=callback, **options),
            lambda: (callback.value, os.path.exists(target) and os.path.getsize(target)),
        )

    def upload(self, source: str, name: str) -> None:
        # Never through open(..., "wb"), which publishes what it has if it is interrupted.
        def put(fs: Any, root: str) -> None:
            target = f"{root}/{name}"
            if self._client.protocol in _ATOMIC:
                fs.put_file(source, target)
                return
            temporary = f"{target}.{secrets.token_hex(8)}.tmp"
            fs.makedirs(target.rpartition("/")[0], exist_ok=True)
            fs.put_file(source, temporary)
            fs.mv(temporary, target)

        self._client.ask_patiently(put)

    def note(self, address: Address, clues: Iterable[str]) -> None:
        """Let `similar` find an entry by its first clue, through the name of an empty object."""

        def put(fs: Any, root: str) -> None:
            for clue in chosen:
                folder = f"{root}/{recent_of(address.group)}/{clue}"
                if self._client.protocol not in _ATOMIC:
                    fs.makedirs(folder, exist_ok=True)
                fs.pipe_file(f"{folder}/{address.key}{address.variant}", b"")

        chosen = list(clues)[:1]
        if address.group not in self._noted:
            self._noted.add(address.group)
            chosen.append(_ANY)
        self._client.ask_patiently(put)

    def similar(self, group: str, clues: Iterable[str]) -> list[Address]:
        for clue in [*list(clues)[:1], _ANY]:
            if notes := self._objects(f"{recent_of(group)}/{clue}"):
                return [note.address for note in _newest_first(notes)[:_PER_CLUE]]
        return []

    def unnoted(self, group: str) -> list[Address]:
        found = [
            item for item in self._objects(f"{FOLDER}/{group}") if item.name.endswith(".entry")
        ]
        return [item.address for item in _newest_first(found)[:_MOST_UNNOTED]]

    def _objects(self, folder: str) -> list[_Object]:
        found = []
        listing = self._client.ask_patiently(
            lambda fs, root: fs.find(f"{root}/{folder}", detail=True)
        )
        for path, facts in listing.items():
            name = folder + path.rpartition(folder)[2]
            address, rest = parse(name) or (None, "")
            if note := _NOTE.fullmatch(name):
                address = Address(note[1], note[2][:32], note[2][32:])
            if address and (note or _OWN.fullmatch(rest)):
                found.append(_Object(name, facts["size"], _modified(facts), address, bool(note)))
        return found

    def _everything(self, group: str | None) -> list[_Object]:
        self.has(UPKEEP)  # a listing has no time limit, so first see that the store answers
        below = f"/{group}" if group else ""
        return self._objects(FOLDER + below) + self._objects(VARIANTS_FOLDER + below)

    def variants(self, address: Address) -> list[Address]:
        """The key's variants, newest first."""
        try:
            found = self._objects(address.variants)
        except PermissionError:
            self.may_list = False
            return []
        return [item.address for item in _newest_first(found) if item.name.endswith(".entry")]

    def entries(self, group: str | None = None) -> Iterator[Listed]:
        sizes: defaultdict[Address, int] = defaultdict(int)
        written = {}
        for item in self._everything(group):
            sizes[item.address] += item.size
            if item.name.endswith(".entry"):
                written[item.address] = item.written
        return (Listed(address, sizes[address], when) for address, when in written.items())

    def remove(self, address: Address) -> bool:
        self._delete(address.entry)
        for item in self._objects(address.data):
            self._delete(item.name)
        return True

    def _delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._client.ask_patiently(lambda fs, root: fs.rm_file(f"{root}/{name}"))

    def sweep(self, group: str | None = None) -> None:
        """Remove what killed writers, and those that lost a race, left behind."""
        everything = self._everything(group)
        alive = {item.address for item in everything if item.name.endswith(".entry")}
        for item in everything:
            if item.is_note:
                needed = item.address in alive
            elif item.name.endswith(".entry") or time.time() - item.written < _ABANDONED_AFTER:
                needed = True
            else:
                needed = item.name.rpartition("/")[2] in files_in_use(self, item.address)
            if not needed:
                self._delete(item.name)
        if self._client.is_s3 and group is None:
            with contextlib.suppress(PermissionError):  # a lifecycle rule can do it instead
                self._client.ask_patiently(_abort_uploads)


def _abort_uploads(fs: Any, root: str) -> None:
    """S3 keeps, and charges for, the parts of an upload that never finished."""
    bucket, _, prefix = f"{root}/".partition("/")
    page: dict[str, str] = {}
    while True:
        found = fs.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=prefix, **page)
        for upload in found.get("Uploads", ()):
            ours = parse(upload["Key"].removeprefix(prefix))
            if ours and time.time() - _begun(upload) > _ABANDONED_AFTER:
                names = {"Bucket": bucket, "Key": upload["Key"], "UploadId": upload["UploadId"]}
                with contextlib.suppress(FileNotFoundError):
                    fs.call_s3("abort_multipart_upload", **names)
        if not found.get("IsTruncated"):
            return
        page = {"KeyMarker": found["NextKeyMarker"], "UploadIdMarker": found["NextUploadIdMarker"]}


def _begun(upload: dict[str, Any]) -> float:
    """SeaweedFS does not say, and then the upload may still be running."""
    return float(upload["Initiated"].timestamp()) if "Initiated" in upload else time.time()


class _Ranges(io.RawIOBase):
    """A file that is read in requests small enough for each to have a time limit."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
        self._read, self._size, self._place = read, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._place, os.SEEK_END: self._size}
        self._place = origins[whence] + offset
        return self._place

    def readinto(self, buffer: Any) -> int:
        end = min(self._size, self._place + min(len(buffer), _LARGEST_REQUEST))
        data = self._read(self._place, end) if end > self._place else b""
        buffer[: len(data)] = data
        self._place += len(data)
        return len(data)


def _newest_first(objects: list[_Object]) -> list[_Object]:
    return sorted(objects, key=lambda item: -item.written)


def _modified(facts: dict[str, Any]) -> float:
    names = ("LastModified", "last_modified", "mtime", "created")
    when = next((facts[name] for name in names if facts.get(name)), time.time())
    return when.timestamp() if isinstance(when, datetime.datetime) else float(when)
