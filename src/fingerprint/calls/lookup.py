"""Finds the stored entry that may stand in for a call, and says why the others may not."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import PurePath
from typing import Any, NamedTuple

from ..explain.result import Change
from ..report import warn
from ..store import contents
from ..store.entry import DamagedError, Header
from ..store.layout import Address, group_of
from ..store.stores import Store
from ..tables import once
from .call import Call
from .trace import Policy, Trace
from .variants import VariantIndex

_MOST_COMPARED = 5


class Found(NamedTuple):
    address: Address
    header: Header
    value: Any


class _Foreign(Exception):
    """A result that would come back with the classes or the globals of another module."""


class Lookup:
    def __init__(self, store: Store, call: Call, function: str, policy: Policy) -> None:
        self.store, self.call, self.function, self.policy = store, call, function, policy
        self.address = Address(group_of(call.name), call.key)
        self.refused: dict[Address, Header] = {}
        self._indexes: dict[Address, VariantIndex] = {}

    def local(self, complain: bool = False) -> Found | None:
        """Damage is worth a complaint only under the key's lock, where it is no mere race."""
        if found := self._load(self.address, complain):
            return found
        for address in self._local_variants():
            if found := self._load(address, complain):
                break
        self._learn(all_listed=not self.store.remote)
        return found

    def shared(self, work: str) -> Found | None:
        found = None
        for address, header in self._shared_candidates():
            if self._admits(address, header) and self.store.fetch(address, work):
                if found := self._load(address, complain=True):
                    break
        self._learn(all_listed=True)
        return found

    def headers(self) -> Iterator[tuple[Address, Header, bool]]:
        """The entries that may serve, and whether each is the shared store's copy."""
        for address in [self.address, *self._local_variants()]:
            if header := self.store.local_header(address):
                yield address, header, False
        for address, header in self._shared_candidates():
            yield address, header, True

    @once
    def keys(self) -> list[Address]:
        """The call's key, and the one for calls that write to a path in it, if it has any."""
        other = self.call.key_without_files
        return [self.address, Address(self.address.group, other)] if other else [self.address]

    def _local_variants(self) -> list[Address]:
        """Those that may serve. There is one at least, if the call's keys have any."""
        found: list[Address] = []
        for key in self.keys:
            found += self.store.local.variants(key, functools.partial(self._possible, key))
        return found

    def _possible(self, key: Address, variants: list[str]) -> Collection[str]:
        if key not in self._indexes:
            self._indexes[key] = VariantIndex(self.store.local, key, self.call.waivers)
        return self._indexes[key].possible(variants)

    def _shared_variants(self, key: Address) -> list[Address]:
        listed = self.store.shared_variants(key)
        possible = self._possible(key, [address.variant for address in listed])
        return [address for address in listed if address.variant in possible]

    def _learn(self, all_listed: bool) -> None:
        for index in self._indexes.values():
            index.learn(self.refused, all_listed)

    def _shared_candidates(self) -> Iterator[tuple[Address, Header]]:
        if not self.store.remote:
            return
        plain = self.store.shared_header(self.address)
        if plain and plain.get("watched"):
            yield self.address, plain
        variants = [found for key in self.keys for found in self._shared_variants(key)]
        for address in variants:
            if header := self.store.shared_header(address):
                yield address, header
        if plain and not plain.get("watched") and not variants:
            yield self.address, plain

    def _load(self, address: Address, complain: bool) -> Found | None:
        local = self.store.local
        try:
            entry = contents.read(local, address, lambda header: self._admits(address, header))
            if entry is None:
                return None
            check = self._twin_check(entry.header)
            resolve = self.call.resolve if entry.header.get("state") else None
            value = contents.unpickle(local, address, entry, resolve, check, self.policy.mmap_mode)
        except (FileNotFoundError, NotADirectoryError, _Foreign):
            return None
        except Exception as error:
            cause = error if isinstance(error, DamagedError) else f"it cannot be read ({error!r})"
            if complain:
                warn(f"ignoring {local.path(address.entry)}: {cause}; computing it again")
            return None
        return Found(address, entry.header, value)

    def _admits(self, address: Address, header: Header) -> bool:
        if self.objections(header, first=True):
            self.refused[address] = header
            return False
        return True

    def objections(self, header: Header, first: bool = False) -> list[Change]:
        """Why an entry of this call's key cannot be served. With `first`, one reason will do."""
        found = Trace(header).objections(self.call, self.policy, first)
        if not found and not header.get("watched") and self._local_variants():
            cause = "its entry is an old one, and has been replaced"
            return [Change(self.call.name, "content", cause)]
        return found

    def nearest_objections(self) -> list[Change]:
        """What stands against the refused entry that came closest."""
        headers = [header for header in self.refused.values() if header.get("watched")]
        compared = (headers or list(self.refused.values()))[:_MOST_COMPARED]
        return min(filter(None, map(self.objections, compared)), key=len, default=[])

    def _twin_check(self, header: Header) -> Callable[[str, bool], None] | None:
        """Equal code in two modules has one key.

        But a stored lambda names the module of its globals, and an old entry that of its classes.
        """
        storer = header["function"]
        if storer == self.function:
            return None

        def check(module: str, for_globals: bool) -> None:
            if header.get("watched") and not for_globals:
                return
            if module == "__main__":
                ours = self.function.startswith(f"{_script()}.")
                theirs = True
            else:
                ours = self.function.startswith(f"{module}.")
                theirs = storer.startswith(f"{module}.")
            if theirs and not ours:
                raise _Foreign

        return check


def _script() -> str:
    """The name that stands for `__main__` in a function's full name."""
    return PurePath(getattr(sys.modules["__main__"], "__file__", None) or "__main__").stem
