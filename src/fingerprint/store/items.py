"""The items of a generator: for each, eight bytes of length and then its pickle.

A short run of them stays in memory, and goes into the entry. A longer one becomes a file of it.
"""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

from .entry import DamagedError
from .layout import Address
from .local import LocalStore

_LENGTH = struct.Struct("<Q")
_MOST_IN_MEMORY = 1 << 18


class ItemWriter:
    """It holds no lock and no open file, so it may wait for as long as the consumer does."""

    def __init__(self, local: LocalStore, address: Address) -> None:
        self._local, self._address = local, address
        self._pending = bytearray()
        self._path, self._size = "", 0

    def add(self, pickled: bytes) -> None:
        self._pending += _LENGTH.pack(len(pickled))
        self._pending += pickled
        if len(self._pending) > _MOST_IN_MEMORY:
            self._flush()

    def _flush(self) -> None:
        self._path = self._path or self._local.workshop.claim(self._address, locked=False)
        with open(self._path, "r+b") as file:  # which fails if the earlier items have been swept
            file.seek(self._size)
            self._size += file.write(self._pending)
        self._pending.clear()

    def finish(self) -> tuple[bytes | None, tuple[str, ...]]:
        """The items, or else their file."""
        if not self._path:
            return bytes(self._pending), ()
        self._flush()
        return None, (self._path,)

    def discard(self) -> None:
        if self._path:
            with contextlib.suppress(OSError):  # an entry has taken it over
                os.remove(self._path)


def read(file: BinaryIO) -> Iterator[bytes]:
    while head := file.read(_LENGTH.size):
        (size,) = _LENGTH.unpack(head)
        if len(pickled := file.read(size)) < size:
            raise DamagedError("its items are truncated")
        yield pickled
