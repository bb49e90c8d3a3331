"""The file in which a call's key keeps what is known of its variants. Its loss only costs time."""

from __future__ import annotations

import hmac
import os

from xxhash import xxh3_128_digest

from .entry import sign
from .layout import Address
from .local import LocalStore
from .settings import secret

_SEAL = 48
_WRITE = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)


def read(local: LocalStore, key: Address) -> bytes | None:
    """None if it is missing, damaged, half written or not signed with today's secret."""
    try:
        with open(_path(local, key), "rb") as file:
            seal, content = file.read(_SEAL), file.read()
    except OSError:
        return None
    return content if hmac.compare_digest(seal, _seal(key, content)) else None


def write(local: LocalStore, key: Address, content: bytes) -> None:
    # In place: ext4 writes a file out at once if it is emptied first, or replaces another.
    with open(os.open(_path(local, key), _WRITE, 0o666), "wb") as file:
        file.write(_seal(key, content) + content)
        file.truncate()


def _path(local: LocalStore, key: Address) -> str:
    return local.path(f"{key.variants}/{'0' * 32}.index")


def _seal(key: Address, content: bytes) -> bytes:
    message = b"fingerprint variants 1\n" + key.key.encode() + content
    return xxh3_128_digest(message) + sign(message, secret())
