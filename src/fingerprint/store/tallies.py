"""Running totals that many processes add to, each with one write and no lock."""

from __future__ import annotations

import array
import os
import secrets
import struct

_RECORD = struct.Struct("dd")  # a count and an amount
_LARGEST = 1 << 14
_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)


def append(path: str, data: bytes, create: bool = True) -> int:
    """Add to a file in one piece. Returns its new size."""
    descriptor = os.open(path, _APPEND | os.O_CREAT if create else _APPEND, 0o666)
    try:
        os.write(descriptor, data)
        return os.lseek(descriptor, 0, os.SEEK_CUR)
    finally:
        os.close(descriptor)


def add(path: str, amount: float, count: float = 1, create: bool = True) -> None:
    if append(path, _RECORD.pack(count, amount), create) < _LARGEST:
        return
    # What others add from now on goes into a new file, and so does the sum of this one.
    taken = f"{path}.{secrets.token_hex(8)}"
    os.rename(path, taken)
    try:
        append(path, _RECORD.pack(*total(taken)))
    finally:
        os.remove(taken)


def total(path: str) -> tuple[float, float]:
    """The count and the amount. Raises OSError if there is no such tally."""
    with open(path, "rb") as file:
        data = file.read()
    numbers = array.array("d", data[: len(data) - len(data) % _RECORD.size])
    return sum(numbers[::2]), sum(numbers[1::2])


def restart(path: str) -> None:
    with open(path, "wb") as file:  # not removed, which Windows refuses while others add to it
        file.write(_RECORD.pack(0, 0))
