"""The names in a store, which are the same on disk and in a bucket."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO, NamedTuple, Protocol

# Everything that a store writes lies in this folder, and matches one of the patterns below.
FOLDER = "fingerprint-v1"
GROUP = r"fn-[a-z0-9_]{1,64}"
KEY = r"[0-9a-f]{32}"
ROWS_FILE = re.compile(rf"{KEY}\.arrow")


class Address(NamedTuple):
    group: str  # from the function's name, so that related calls lie together
    key: str

    @property
    def entry(self) -> str:
        return f"{self.group}/{self.key}.entry"

    @property
    def data(self) -> str:
        """The folder for the entry's Arrow files."""
        return f"{self.group}/{self.key}.data"


@functools.lru_cache(maxsize=1024)
def group_of(name: str) -> str:
    return "fn-" + (re.sub(r"[^a-z0-9_]", "", name.lower())[:64] or "_")


class Listed(NamedTuple):
    address: Address
    size: int
    used: float


class Shelf(Protocol):
    """What listing, checking and pruning need from a store."""

    def entries(self, group: str | None = None) -> Iterator[Listed]: ...

    def open(self, name: str) -> AbstractContextManager[BinaryIO]: ...

    def remove(self, address: Address) -> bool: ...

    def sweep(self) -> None: ...
