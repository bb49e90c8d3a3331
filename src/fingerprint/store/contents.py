"""Puts a value into a local entry, with its Arrow files, and takes it out again."""

from __future__ import annotations

import functools
import os
import pickle
import secrets
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

from ..pickling import functions, results
from .entry import Checksums, Header, Writer, clues, read_header, read_sections
from .layout import Address, Shelf, owner_of_rows
from .local import LocalStore
from .settings import secret

_BUFFER = 1 << 13
_DATASET = ("fingerprint.cache.results", "stored_dataset")
_ARRAY = ("fingerprint.cache.results", "stored_array")
_GLOBALS = (functions.__name__, functions.globals_of.__name__)
_MOST_MAPPED = 256  # arrays of one entry, since each keeps a file open


class Entry(NamedTuple):
    header: Header
    pickled: bytes
    buffers: list[bytearray]


class Work(Protocol):
    """A place for an unfinished entry, and a folder for any rows, which may be made on demand."""

    @property
    def file(self) -> str: ...

    @property
    def folder(self) -> str: ...


class _Folder(NamedTuple):
    folder: str
    file: str


def save(
    local: LocalStore,
    address: Address,
    work: str | Work,
    value: Any,
    fields: Header,
    snapshot: bytes = b"",
    files: Iterable[str] = (),
    persistent_id: Callable[[Any], Any] | None = None,
    approve: Callable[[list[Any]], None] | None = None,
    mapped: bool = False,
) -> Header:
    """Write and publish an entry. `fields` go in its header, and must include `function`.

    `files` are Arrow files in the folder `work`, which the entry takes over. `approve` is shown
    the functions that are pickled by value, and may raise. With `mapped`, each array gets a file.
    """
    if isinstance(work, str):
        work = _Folder(work, os.path.join(work, secrets.token_hex(8)))
    attached = _Attached(local, address)
    for path in files:
        attached.add(path)
    # Without truncation: ext4 writes a truncated file out at once when it is closed.
    with open(work.file, "ab", _BUFFER) as file:
        writer = Writer(file, address)
        writer.write(snapshot)
        writer.end_section()
        by_value = results.dump(value, writer, _Files(work, attached, mapped), persistent_id)
        if by_value and approve:
            approve(by_value)
        header = writer.finish({"parts": {}, "created": time.time()} | fields | attached.fields())
    local.publish(address, work.file, attached.paths)
    local.check_files(address, header, fresh=True)
    if snapshot:
        local.note(address, clues(header))
    if attached.borrowed:
        local.touch(address, header)
    return header


def load(
    local: LocalStore,
    address: Address,
    persistent_load: Callable[[Any], Any] | None = None,
    mmap_mode: str | None = None,
) -> tuple[Header, Any]:
    """The header and the value, with every file checked.

    Raises FileNotFoundError if the entry is gone, or one that it borrows from, or DamagedError.
    """
    entry = read(local, address)
    assert entry
    return entry.header, unpickle(local, address, entry, persistent_load, mmap_mode=mmap_mode)


def read(
    shelf: Shelf, address: Address, admits: Callable[[Header], bool] | None = None
) -> Entry | None:
    """An entry, checked. None if `admits` refuses its header, and then the rest is not read."""
    key = secret()
    with shelf.open(address.entry) as file:
        header = read_header(file, address, key)
        if admits and not admits(header):
            return None
        pickled, buffers = read_sections(file, header, bool(key))
    return Entry(header, pickled, buffers)


def unpickle(
    local: LocalStore,
    address: Address,
    entry: Entry,
    persistent_load: Callable[[Any], Any] | None = None,
    check: Callable[[str, bool], None] | None = None,
    mmap_mode: str | None = None,
) -> Any:
    """`check` sees each module that the pickle names, before it is imported, and may raise.

    It is also told whether the module is to give a function its globals.
    """
    header = entry.header
    if not (header["files"] or "borrowed" in header or persistent_load or check):
        return pickle.loads(entry.pickled, buffers=entry.buffers)
    local.check_files(address, header)

    def checked_globals(module: str) -> Any:
        if check:
            check(module, True)
        return functions.globals_of(module)

    def find(module: str, name: str) -> Any:
        if check:
            check(module, False)
        if (module, name) == _GLOBALS:
            return checked_globals
        if (module, name) == _ARRAY:
            return functools.partial(_load_array, _folder_of(local, address), mmap_mode)
        if (module, name) == _DATASET:
            return functools.partial(_load_dataset, local, address)
        return None

    return results.load(entry.pickled, entry.buffers, find, persistent_load)


def peek(shelf: Shelf, address: Address) -> Any:
    entry = read(shelf, address)
    assert entry
    return results.load(entry.pickled, entry.buffers, lambda module, name: None)


def paths(local: LocalStore, address: Address, header: Header) -> list[str]:
    """An entry's own Arrow files, in the order in which they were given. Equal files are one."""
    return [local.path(f"{address.data}/{name}") for name in header["files"]]


def _folder_of(local: LocalStore, address: Address) -> str:
    """Where the names of files in an entry's pickle start from."""
    return local.folder if address.variant else local.path(address.data)


def _load_array(folder: str, mmap_mode: Any, name: str) -> Any:
    import numpy

    return numpy.load(os.path.join(folder, name), mmap_mode)


def _load_dataset(local: LocalStore, address: Address, saved: dict[str, Any]) -> Any:
    from ..pickling import datasets

    dataset = datasets.load(_folder_of(local, address), address.key, saved)
    files = dataset.cache_files
    # The library writes the results of its own steps beside the first file.
    if files and not _is_writable(os.path.dirname(files[0]["filename"])):
        return datasets.detached(dataset)
    return dataset


def _is_writable(folder: str) -> bool:
    return os.access(folder, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


class _Files(NamedTuple):
    """The parts of a value that go in files of their own."""

    work: Work
    attached: _Attached
    mapped: bool

    def dataset(self, dataset: Any) -> Any:
        from ..pickling import datasets

        return datasets.save(dataset, self.work.folder, self.attached.add)

    def array(self, array: Any) -> str | None:
        from ..pickling import numpy

        if not self.mapped or self.attached.count >= _MOST_MAPPED or not numpy.can_be_mapped(array):
            return None
        return self.attached.add(numpy.write(array, self.work.folder))


class _Attached:
    """The Arrow files of an entry that is being written."""

    def __init__(self, local: LocalStore, address: Address) -> None:
        self._local, self._address = local, address
        self.paths: dict[str, str] = {}  # where its own files are until it is published
        self.own: dict[str, Any] = {}
        self.borrowed: dict[str, Any] = {}
        self.count = 0

    def add(self, path: str) -> str:
        """Take a file over, or borrow one of another entry. Returns its name for the pickle."""
        self.count += 1
        try:
            in_store = os.path.relpath(path, self._local.folder).replace(os.sep, "/")
        except ValueError:  # it is on another drive
            in_store = ""
        if lender := owner_of_rows(in_store):
            return self._borrow(lender, in_store)
        with open(path, "rb") as rows:
            sums = Checksums(bool(secret())).read(rows).result()
        name = f"{sums['xxh3']}.arrow"  # by content, so that racing writers cannot mix files
        self.paths[name], self.own[name] = path, sums
        return f"{self._address.data}/{name}" if self._address.variant else name

    def _borrow(self, lender: Address, name: str) -> str:
        if not self._address.variant:
            raise ValueError("only a variant can borrow rows")
        if name not in self.borrowed:
            with self._local.open(lender.entry) as file:
                lent = read_header(file, lender, secret())["files"]
            sums = lent.get(name.rpartition("/")[2])
            if sums is None:
                raise FileNotFoundError(f"{lender.entry} has been replaced")
            self.borrowed[name] = sums
        return name

    def fields(self) -> Header:
        return {"files": self.own} | ({"borrowed": self.borrowed} if self.borrowed else {})
