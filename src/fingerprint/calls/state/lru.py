"""What an `lru_cache` holds. No key sees it, so an entry says what its call found there.

Nothing needs saying of values that cached calls put in, whose inputs are known, or of fixed values
from a function that can read nothing. Any other value may have been changed, or have come from a
file that has.
"""

from __future__ import annotations

import functools
import gc
from types import CodeType
from typing import Any

from xxhash import xxh3_64_hexdigest

from ...bytecode.summary import summarise
from ...hashing import kinds
from ...hashing.node import Node
from ...origins.libraries import library_of_namespace
from ...rules.code.attributes import project_function
from ...rules.generators import moves_when_used
from ...tables import ById
from .overlooked import digest_now, is_fixed
from .survey import nodes_below

LRU = type(functools.lru_cache(len))
_READ_NOTHING = frozenset(
    "builtins collections functools itertools math operator re string unicodedata".split()
)
_OUTSIDE = (
    kinds.LIBRARY_CLASS,
    kinds.LIBRARY_FUNCTION,
    kinds.LIBRARY_MODULE,
    kinds.PATH,
    "compiled",
)


class Held:
    """One cache, across calls."""

    def __init__(self, code: CodeType) -> None:
        self.code = frozenset({code})
        self.inputs: Any = None  # what was read to fill it
        self.running = 0
        self._ours: dict[int, bytes] = {}  # by id, the values that calls put in, and their digests
        self._others: set[int] = set()
        self._misses = 0

    def size(self) -> int:
        return self._misses

    def look(self, cache: Any, node: Node) -> str:
        """A digest of the values that a result may owe something to, or "" if there are none."""
        values = _values(cache)
        if not self.running:
            self._others = values.keys() - self._ours.keys()
        found = set()
        may_read = bool(self._others) and _may_read(node)
        for ident in self._others & values.keys():
            if may_read or not is_fixed(values[ident]):
                found.add(digest_now(values[ident]))
        found |= set(self._changed(values))
        return xxh3_64_hexdigest(b"".join(sorted(found))) if found else ""

    def _changed(self, values: dict[int, Any]) -> list[bytes]:
        mutable = [(i, old) for i, old in list(self._ours.items()) if old and i in values]
        return [new for ident, old in mutable if (new := digest_now(values[ident])) != old]

    def take_in(self, cache: Any) -> bool:
        """Note what a call has put in. False if that is something that changes as it is used."""
        values = _values(cache)
        self._misses = cache.cache_info().misses
        ours = {ident: digest for ident, digest in list(self._ours.items()) if ident in values}
        added = values.keys() - ours.keys() - self._others
        for ident in added:
            ours[ident] = b"" if is_fixed(values[ident]) else digest_now(values[ident])
        self._ours = ours
        return not any(moves_when_used(type(values[ident])) for ident in added)


_caches: ById[Held] = ById()


def held_by(cache: Any) -> Held | None:
    """None for a library's cache, which is its own affair."""
    function = project_function(cache)
    if function is None or library_of_namespace(function.__globals__):
        return None
    return _caches.get(cache) or _caches.set(cache, Held(function.__code__))


def _values(cache: Any) -> dict[int, Any]:
    """The collector is the only way in. It lists a bounded cache's entries, or else its dict."""
    info = cache.cache_info()
    if not info.currsize:
        return {}
    parts = gc.get_referents(cache)
    if info.maxsize is None:
        values = list(next(part for part in parts if type(part) is dict).values())
    else:
        values = parts[2 : 1 + 3 * info.currsize : 3]  # key, value and type for each
    return dict(zip(map(id, values), values, strict=True))


def _may_read(node: Node) -> bool:
    for below in nodes_below([node]):
        if below.kind in _OUTSIDE and below.name.partition(".")[0] not in _READ_NOTHING:
            return True
        if any("open" in summarise(code).names for code in below.code):
            return True
        if below.kind == kinds.INERT and below.data == "environment":
            return True
    return False
