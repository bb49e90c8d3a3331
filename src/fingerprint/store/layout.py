"""The names in a store, which are the same on disk and in a bucket."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any, BinaryIO, NamedTuple, Protocol

from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

# Everything that a store writes lies in these folders, and matches one of the patterns below.
# Variants have their own, where a release that would serve them unchecked does not look.
FOLDER = "fingerprint-v1"
VARIANTS_FOLDER = "fingerprint-v2"
GROUP = r"fn-[a-z0-9_]{1,64}"
KEY = r"[0-9a-f]{32}"
ROWS_FILE = re.compile(rf"{KEY}\.arrow")
INDEX_FILE = re.compile(rf"{KEY}\.index")  # derived from the variants that it lies among
SIZE_TALLY = f"{VARIANTS_FOLDER}/size"
DIGESTS = f"{VARIANTS_FOLDER}/digests"

_NAME = re.compile(
    rf"(?:{FOLDER}/({GROUP})/({KEY})|{VARIANTS_FOLDER}/({GROUP})/({KEY})/({KEY}))\.(.+)"
)


class Address(NamedTuple):
    group: str  # from the function's name, so that related calls lie together
    key: str
    variant: str = ""  # tells apart the entries that depend on more than the key

    @property
    def stem(self) -> str:
        if self.variant:
            return f"{self.variants}/{self.variant}"
        return f"{FOLDER}/{self.group}/{self.key}"

    @property
    def entry(self) -> str:
        if self.variant:
            return f"{self.stem}.entry"
        return f"{FOLDER}/{self.group}/{self.key}.entry"  # spelled out, since each hit asks twice

    @property
    def data(self) -> str:
        """The folder for the entry's Arrow files."""
        return f"{self.stem}.data"

    @property
    def values(self) -> str:
        """The entry's snapshot with text and code, which only its writer can read."""
        return f"{self.stem}.values"

    @property
    def variants(self) -> str:
        """The folder for all of the key's variants."""
        return f"{VARIANTS_FOLDER}/{self.group}/{self.key}"

    @classmethod
    def named(cls, group: str, digits: bytes) -> Address | None:
        """From a key and a variant that were written as one word, unless that is damaged."""
        text = digits.decode("ascii", "replace")
        return cls(group, text[:32], text[32:]) if re.fullmatch(f"({KEY}){{1,2}}", text) else None

    def varied(self, *facts: Any) -> Address:
        """The variant of this key that some JSON values stand for."""
        digest = xxh3_128_hexdigest(json.dumps(facts, sort_keys=True).encode())
        return Address(self.group, self.key, digest)


# No entry has it. Its lock is for work on the whole store.
UPKEEP = Address("fn-_", "0" * 32)


def parse(name: str) -> tuple[Address, str] | None:
    """The entry that a name in a store belongs to, and what follows its stem and a dot."""
    match = _NAME.fullmatch(name)
    if not match:
        return None
    address = Address(match[1], match[2]) if match[1] else Address(match[3], match[4], match[5])
    return address, match[6]


def owner_of_rows(name: str) -> Address | None:
    """The entry that holds a file of rows, if that is what the name is."""
    address, rest = parse(name) or (None, "")
    folder, _, file = rest.partition("/")
    return address if folder == "data" and ROWS_FILE.fullmatch(file) else None


@functools.lru_cache(maxsize=1024)
def group_of(name: str) -> str:
    return "fn-" + (re.sub(r"[^a-z0-9_]", "", name.lower())[:64] or "_")


@functools.lru_cache(maxsize=1024)
def hits_of(group: str, function: str) -> str:
    """The tally of a function's hits."""
    return f"{VARIANTS_FOLDER}/{group}/{xxh3_64_hexdigest(ascii(function).encode())}.hits"


def recent_of(group: str) -> str:
    """Where entries are noted, so that a similar call can be found without a scan."""
    return f"{VARIANTS_FOLDER}/{group}/recent"


class Listed(NamedTuple):
    address: Address
    size: int
    used: float


class Shelf(Protocol):
    """What listing, checking and pruning need from a store."""

    def entries(self, group: str | None = None) -> Iterator[Listed]: ...

    def variants(self, address: Address) -> list[Address]: ...

    def similar(self, group: str, clues: Iterable[str]) -> list[Address]: ...

    def unnoted(self, group: str) -> list[Address]:
        """Some recent entries among which those of release 0.1 are, which `similar` cannot find."""

    def open(self, name: str) -> AbstractContextManager[BinaryIO]: ...

    def remove(self, address: Address) -> bool: ...

    def sweep(self, group: str | None = None) -> None: ...
