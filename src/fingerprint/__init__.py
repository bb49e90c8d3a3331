"""Stable cache keys for tokenizers, map functions and any other object."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from .hasher import RECORD, Hasher, hash_object
from .hashing.errors import UnhashableError
from .hashing.graph import pin, unpin
from .hashing.registry import register
from .origins.libraries import treat_as
from .rules.files import File

if TYPE_CHECKING:
    from .calls.decorators import cache_key, cached
    from .calls.memory import Memory, expires_after
    from .explain.diff import diff
    from .explain.result import Change, Diff
    from .explain.snapshot import Snapshot, snapshot
    from .report import CacheWarning
    from .rows.mapping import imap as imap
    from .rows.mapping import map as map

__version__ = "0.3.0"

# Without `map` and `imap`: a star import must neither hide the builtin nor need the extra.
__all__ = [
    "CacheWarning",
    "Change",
    "Diff",
    "File",
    "Hasher",
    "Memory",
    "Snapshot",
    "UnhashableError",
    "cache_key",
    "cached",
    "diff",
    "expires_after",
    "hash_object",
    "pin",
    "register",
    "snapshot",
    "treat_as",
    "unpin",
]

# Imported on first use, so that a program that only hashes starts quickly.
_LAZY = {
    "cache_key": ".calls.decorators",
    "cached": ".calls.decorators",
    "map": ".rows.mapping",
    "imap": ".rows.mapping",
    "Memory": ".calls.memory",
    "expires_after": ".calls.memory",
    "CacheWarning": ".report",
    "diff": ".explain.diff",
    "Change": ".explain.result",
    "Diff": ".explain.result",
    "Snapshot": ".explain.snapshot",
    "snapshot": ".explain.snapshot",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in ("datasets", "ray", "testing"):
            return importlib.import_module(f".{name}", __name__)
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(_LAZY[name], __name__), name)
        return globals()[name]


def __dir__() -> list[str]:
    return sorted([*__all__, "imap", "map"])


# Child processes must record to the same folder, even after a change of directory.
if os.environ.get(RECORD):
    os.environ[RECORD] = os.path.abspath(os.environ[RECORD])
