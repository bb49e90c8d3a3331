"""Values that are pickled in one piece of bytes: rows, items, and a chain's writes."""

from __future__ import annotations

import io
import types
from collections.abc import Callable
from typing import Any

from .pickler import Pickler, Reference, Referring, Unpickler

# A pickler's table of objects never shrinks, and takes longer to clear the larger it has been.
_LARGEST_REUSED = 1 << 12


class _InMemory(Pickler):
    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        super().__init__(types.SimpleNamespace(write=self.pieces.append))


class _Referrer(Referring, _InMemory):
    pass


# Making a pickler takes longer than pickling a row. One that is in use is not in this list.
_idle: list[_InMemory] = []


def dumps(
    value: Any,
    reference: Reference | None = None,
    approve: Callable[[list[types.FunctionType]], None] | None = None,
) -> bytes:
    """`reference` is a pickler's `persistent_id`. Without one, `pickle.loads` reads the result.

    Raises if the value cannot be pickled, and `Refusal` if it would not come back as it is.
    `approve` is shown the functions that are pickled by value, and may raise too.
    """
    pickler: _InMemory
    if reference:
        pickler = _Referrer()
        pickler.reference = reference
    else:
        try:
            pickler = _idle.pop()
        except IndexError:
            pickler = _InMemory()
    pickler.dump(value)
    pieces = pickler.pieces
    data = b"".join(pieces)
    if pickler.unproved or pickler.by_value:
        if approve and pickler.by_value:
            approve(pickler.by_value)
        pickler.check(value, reference)
    elif not reference and len(data) <= _LARGEST_REUSED:
        pieces.clear()
        pickler.clear_memo()
        _idle.append(pickler)
    return data


def loads(data: bytes, resolve: Callable[[Any], Any]) -> Any:
    unpickler = Unpickler(io.BytesIO(data))
    unpickler.resolve = resolve
    return unpickler.load()
