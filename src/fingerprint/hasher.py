"""`hash_object` and `Hasher`."""

from __future__ import annotations

import os
from typing import Any

from xxhash import xxh3_128

from .hashing.graph import KEY_VERSION, Graph, build

RECORD = "FINGERPRINT_RECORD"


def hash_object(obj: Any, *, dict_order: bool = False) -> str:
    """The key of an object: 32 hex digits that are the same in any process.

    The order of a dict counts wherever code or an object holds it. In bare data, reached only
    through lists, tuples and dicts, it counts only with `dict_order`.

    Raises `UnhashableError` if some of the object's state cannot be read.
    """
    return announce(build(obj, ordered=dict_order))


def announce(graph: Graph) -> str:
    """The key of a graph that a program asked for, recorded if a recording is on."""
    if folder := os.environ.get(RECORD):
        from .explain.recording import add_to_recording

        add_to_recording(folder, graph)
    return graph.key


class Hasher:
    """One key for several objects in order. Each is read when it is added.

    After exactly one `update`, the key is that object's own.
    """

    def __init__(self) -> None:
        self._state = xxh3_128(KEY_VERSION)

    @staticmethod
    def hash(obj: Any, *, dict_order: bool = False) -> str:
        """The same as `hash_object`."""
        return hash_object(obj, dict_order=dict_order)

    def update(self, obj: Any, *, dict_order: bool = False) -> None:
        graph = build(obj, ordered=dict_order)
        announce(graph)
        self._state.update(graph.root.digest)

    def hexdigest(self) -> str:
        return self._state.hexdigest()

    def copy(self) -> Hasher:
        twin = Hasher()
        twin._state = self._state.copy()
        return twin

    def __fingerprint__(self) -> str:
        return self.hexdigest()
