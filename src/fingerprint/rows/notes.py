"""Small entries beside a key's segments, which say something about them all."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, BinaryIO

from ..store.entry import Header, Writer
from ..store.layout import Address
from ..store.stores import Store
from . import segments
from .archive import put

ABOUT = "about"  # the function, so that a later key can say how it differs
HEIR = "heir"  # the key that has taken these rows with `reuse=`
REPLACED = "replaced"  # when some rows were last computed anew


def read(store: Store, key: Address, name: str) -> Header | None:
    """The latest one, here or in the shared store."""
    address = key.varied(name)
    found = filter(None, (store.local_header(address), store.shared_header(address)))
    return max(found, key=lambda header: header["created"], default=None)


def write(
    store: Store, key: Address, name: str, fields: Header, facts: Any = (), body: bytes = b""
) -> None:
    """`fields` include `function`. A store that cannot take a note has failed to take rows too."""
    about = {"units": 0, "rows": 0, "note": name, **dict(facts)}
    address = key.varied(name)
    with contextlib.suppress(OSError):
        put(store, address, functools.partial(_write, address, body, fields, about))


def _write(address: Address, body: bytes, fields: Header, about: Header, file: BinaryIO) -> Header:
    writer = Writer(file, address)
    writer.end_section()
    writer.write(body)
    writer.end_section()
    return writer.finish(segments.header_fields(about) | fields)


def is_outdated(store: Store, key: Address, created: float) -> bool:
    """Whether a result that was put together then may hold rows that have been replaced."""
    note = read(store, key, REPLACED)
    return note is not None and note["created"] > created
