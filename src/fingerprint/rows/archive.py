"""The segments of one function with its options, whatever units it has been run on."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import secrets
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np

from ..report import warn
from ..store.entry import DamagedError, Header, read_header
from ..store.layout import Address
from ..store.stores import Store
from ..tables import once
from . import segments
from .index import Index, Summary
from .parts import DIGEST
from .segments import Content, Segment

_SMALL = 4 << 20  # bytes, below which a segment is merged with others
_MOST_SMALL = 16


class Archive:
    """Use it outside any watch. Many processes may share one, and none takes a lock."""

    def __init__(self, store: Store, key: Address, function: str, is_used: bool = True) -> None:
        """Unless it `is_used`, looking at its segments does not keep them from being pruned."""
        self.store, self.key, self.function, self._is_used = store, key, function, is_used
        self._unpublished: dict[str, Segment] = {}
        self._opened: dict[str, Segment | None] = {}

    @once
    def index(self) -> Index:
        variants = {address.variant for address in self.store.variants(self.key)}
        folder = self.store.local.path(self.key.variants)
        return Index(folder, variants | self._unpublished.keys(), self._read)

    def look_again(self) -> None:
        vars(self).pop("index", None)

    def _at(self, variant: str) -> Address:
        return self.key._replace(variant=variant)

    def _read(self, variants: list[str]) -> Iterator[tuple[str, Summary, Any]]:
        headers = self.store.headers(self._at(v) for v in variants if v not in self._unpublished)
        headers |= {self._at(v): found.header for v, found in self._unpublished.items()}
        for address, header in headers.items():
            about = header.get("segment", {})
            summary = {"views": [], "absorbs": [], "size": 0, "seconds": 0.0}
            digests = np.empty(0, DIGEST)
            if about.get("format") == segments.FORMAT and about["units"]:
                if (found := self._digests(address)) is None:
                    continue
                digests = found
                summary = {"views": about["views"], "absorbs": about["absorbs"]}
                summary |= {"size": header["body"]["size"], "seconds": header["seconds"]}
            yield address.variant, summary, digests

    def _digests(self, address: Address) -> Any:
        """Of a shared segment, only these are read until one of its units is wanted."""
        if segment := self._unpublished.get(address.variant):
            return np.frombuffer(segment.content().digests, DIGEST)
        for shelf in self.store.reachable_shelves():
            with contextlib.suppress(OSError, DamagedError), shelf.open(address.entry) as file:
                return segments.read_digests(file, read_header(file, address))
        return None

    def views(self) -> list[str]:
        return self.index.views

    def matches(self, digests: Any) -> Iterator[tuple[int, Segment, int]]:
        """Each place among the digests, with a segment and a place in it that hold that unit."""
        index, wanted, size = self.index, digests.tobytes(), DIGEST.itemsize
        opened, vanished = self._opened, False
        for position, variant, place in index.matches(digests):
            if variant not in opened:
                if variant not in index.summaries or variant in index.absorbed:
                    continue
                opened[variant] = self._open(self._at(variant))
                vanished = vanished or opened[variant] is None
            segment = opened[variant]
            start = position * size
            if segment and segment.digest(place) == wanted[start : start + size]:
                yield position, segment, place
        if vanished:  # another process may have merged it
            self.look_again()
            known = index.summaries.keys()
            for position, segment, place in self.matches(digests):
                if segment.header["variant"] not in known:
                    yield position, segment, place

    def _open(self, address: Address) -> Segment | None:
        if address.variant in self._unpublished:
            return self._unpublished[address.variant]
        store, path = self.store, self.store.local.path(address.entry)
        try:
            try:
                segment = Segment.open(path, address)
            except (FileNotFoundError, DamagedError):
                if not self.fetch(address):
                    raise
                segment = Segment.open(path, address)
        except OSError:  # pruned or merged meanwhile
            return None
        except DamagedError as error:
            warn(f"ignoring {path}: {error}; computing it again")
            with contextlib.suppress(OSError):
                store.local.remove(address)
            return None
        if self._is_used:
            store.local.touch(address, segment.header)
            store.hold(address, self)
            store.share(address)
        return segment

    def fetch(self, address: Address) -> bool:
        if not self.store.remote:
            return False
        self.store.local.prepare()
        with tempfile.TemporaryDirectory(dir=self.store.local.folder, prefix=".fetch-") as work:
            return self.store.fetch(address, work)

    def segments(self, variants: Iterable[str] | None = None) -> Iterator[Segment]:
        live = self.index.live()
        for variant in live if variants is None else variants:
            if live[variant]["size"] and (segment := self._open(self._at(variant))):
                yield segment

    def publish(self, content: Content, absorbs: Collection[str] = ()) -> Segment:
        """Raises OSError."""
        address = self._at(secrets.token_hex(16))
        write = functools.partial(segments.write, address, content, self.function, absorbs)
        header = put(self.store, address, write)
        try:
            segment = Segment(header, self.store.local.path(address.entry))
        except FileNotFoundError:  # another process has already merged it
            return self.in_memory(content)
        self.store.hold(address, self)
        self.store.make_room(address, header)
        return segment

    def in_memory(self, content: Content) -> Segment:
        """For units that this run still needs, and that have no file of their own."""
        file = io.BytesIO()
        header = segments.write(self._at(secrets.token_hex(16)), content, self.function, (), file)
        return Segment(header, file.getvalue())

    def take_in(self, content: Content, mark: str) -> None:
        """Have units from another key found here, also if the store cannot be written."""
        try:
            self.publish(content, [mark])
        except OSError:
            segment = self.in_memory(content)
            self._unpublished[segment.header["variant"]] = segment

    def remove(self, variants: Iterable[str]) -> None:
        for variant in variants:
            self.store.withdraw(self._at(variant))

    def tidy(self) -> None:
        """Merge the small segments, and bring the index up to date."""
        self.look_again()
        self.remove(self.index.absorbed & self.index.summaries.keys())
        while len(chosen := self._to_merge()) > 1:
            found = list(self.segments(chosen))
            if len(found) < len(chosen):  # another process is at it
                return
            absorbs = {*chosen, *(v for s in found for v in _imports(s.header))}
            self.publish(segments.joined([segment.content() for segment in found]), absorbs)
            del found  # Windows removes no file that is mapped
            self.remove(chosen)
            self.look_again()

    def _to_merge(self) -> list[str]:
        """The smallest, up to one that is larger than those together: each is seldom rewritten."""
        sizes = {v: found["size"] for v, found in self.index.live().items()}
        small = sorted((v for v in sizes if 0 < sizes[v] < _SMALL), key=sizes.__getitem__)
        if len(small) <= _MOST_SMALL:
            return []
        chosen: list[str] = []
        total = 0
        for variant in small:
            if total > 4 * _SMALL or (len(chosen) >= _MOST_SMALL // 2 and sizes[variant] > total):
                break
            chosen.append(variant)
            total += sizes[variant]
        return chosen


def _imports(header: Header) -> list[str]:
    """What it has taken over from other keys, as `key:variant`. That must not be taken twice."""
    return [name for name in header["segment"]["absorbs"] if ":" in name]


def put(store: Store, address: Address, write: Callable[[BinaryIO], Header]) -> Header:
    """Publish and share an entry that is one file. Raises OSError."""
    unfinished = store.local.workshop.claim(address, locked=False)
    try:
        with open(unfinished, "ab") as file:
            header = write(file)
        store.local.publish(address, unfinished, {})
    except BaseException:
        with contextlib.suppress(OSError):
            os.remove(unfinished)
        raise
    store.share(address, replace=True)
    return header


def use_all(store: Store, key: Address) -> None:
    """Count a hit of a whole result as a use of its segments, and share those too."""
    for address in store.local.variants(key):
        store.local.touch(address, {})
        store.share(address)
