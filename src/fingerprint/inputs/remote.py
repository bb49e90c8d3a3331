"""The values of remote inputs: an object counts by its version, and a listing by its names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from xxhash import xxh3_128_hexdigest

from ..rules import remote
from ..rules.remote import Address, Info, Unreachable
from .events import ANSWER, MADE, OBJECT, READ, Event

# The values that are words. No record that holds one of the last three is a hit.
A_FOLDER, UNREACHABLE, UNVERSIONED, SECRET = "folder", "unreachable", "unversioned", "secret"

LISTINGS = ("ls", "find", "glob")
_PRESENCES = {"exists": ("file", "directory"), "isfile": ("file",), "isdir": ("directory",)}


def object_value(info: Info | Unreachable | None) -> str | None:
    if info is None or isinstance(info, Unreachable):
        return None if info is None else UNREACHABLE
    if info["type"] == "directory":
        return A_FOLDER
    version = remote.version_of(info)
    return xxh3_128_hexdigest(ascii(version).encode()) if version else UNVERSIONED


def answer_value(answer: Any) -> str | None:
    """Of a yes or a no, or of a listing with or without its details."""
    if isinstance(answer, bool):
        return "yes" if answer else None
    names = [(entry if isinstance(entry, str) else entry["name"]).rstrip("/") for entry in answer]
    return xxh3_128_hexdigest(ascii(sorted(names)).encode())


def event(how: str, address: Address, value: str | None = None) -> Event:
    url = remote.shown(address.url)
    if url != address.url:
        how, value = READ if how == MADE else how, SECRET
    return Event(how, ANSWER if address.ask else OBJECT, address._replace(url=url).name, value)


def readings(address: Address) -> Iterator[Event]:
    """Of an object, a folder or a glob that something unseen is about to read."""
    try:
        objects, listing, names = remote.contents(address)
    except FileNotFoundError:
        objects, listing, names = remote.Contents({})
    except Unreachable:
        yield event(READ, address, UNREACHABLE)
        return
    if listing:
        yield event(READ, listing, answer_value(names))
    elif not objects:
        yield event(READ, address, None)
    for url, info in objects.items():
        yield event(READ, address._replace(url=url), object_value(info))


def values_now(names: Iterable[str]) -> dict[str, str | None]:
    addresses = {name: Address.of(name) for name in names}
    single = {n: a for n, a in addresses.items() if not a.ask or a.ask[0] in _PRESENCES}
    values = {n: _listing_now(a) for n, a in addresses.items() if n not in single}
    for (name, address), info in zip(single.items(), remote.infos(single.values()), strict=True):
        if address.ask and info and not isinstance(info, Unreachable):
            values[name] = answer_value(info["type"] in _PRESENCES[address.ask[0]])
        else:
            values[name] = object_value(info)
    return values


def _listing_now(address: Address) -> str | None:
    try:  # a record may come from a shared store, and must not name just any method
        return answer_value(remote.answer(address)) if address.ask[0] in LISTINGS else UNREACHABLE
    except FileNotFoundError:
        return None
    except Unreachable:
        return UNREACHABLE
