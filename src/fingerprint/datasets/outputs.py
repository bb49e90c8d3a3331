"""What a function gave for one unit, as bytes from which the library can be given it again.

These are the function's own values and not Arrow's, since the library settles each column's type
on the rows around them: 1 may be written as 1.0 today, and as 1 once a row is deleted.
"""

from __future__ import annotations

import itertools
import pickle
import sys
import types
from collections.abc import Container, Iterable, Mapping
from typing import Any

import pyarrow as pa
from datasets import Value
from datasets.formatting.formatting import LazyBatch, LazyRow

NOTHING = b""  # the function returned None, so it is run for its side effects

_LAZY = (LazyRow, LazyBatch)
_TEXT = frozenset({str, type(None)})
# Pickling an image drops these. The library writes it as its path if it has one, and else in its
# format, which for TIFF has tags.
_IMAGE_FACTS = ("filename", "format", "tag", "tag_v2")
_COMPRESSED = b"z"
_SMALLEST_COMPRESSED = 1024


# Besides what is returned, the library keeps what was done to the row or batch in place. So:
# what is returned, or None for the row or batch itself; the columns that were read, which are
# written from their Python values; those that were assigned; and those that were deleted.
Output = tuple[Any, list[str], dict[str, Any], list[str]]


class Capturer:
    """It runs once for each row. There, plain loops take a third of the time of set operations."""

    def __init__(self, features: Any, removed: Iterable[str]) -> None:
        self._columns = set(features)
        self._texts = {name for name in features if features[name] == Value("string")}
        self._removed = frozenset(removed)
        self._written: list[bytes] = []
        self._pickler = _Pickler(types.SimpleNamespace(write=self._written.append), 5)

    def capture(self, given: Any, result: Any) -> Output:
        """`given` is the function's first argument, after the call."""
        returned = result if type(result) is dict else _plain(given, result, self._removed)
        if type(given) not in _LAZY:
            return returned, [], {}, []
        data, unread, columns = given.data, given.keys_to_format, self._columns
        read, assigned, left = [], {}, 0
        for name in data:
            if name not in columns:
                if name not in self._removed:
                    assigned[name] = data[name]
                continue
            left += 1
            if name in unread or name in self._removed:
                continue
            if type(returned) is dict and name in returned:
                continue
            if self._is_as_decoded(given, name, data[name]):
                read.append(name)
            else:
                assigned[name] = data[name]
        deleted = [] if left == len(columns) else sorted(columns - data.keys())
        return returned, read, assigned, deleted

    def row_bytes(self, given: Any, result: Any) -> bytes:
        return NOTHING if result is None else self.dumps(self.capture(given, result))

    def dumps(self, output: Output) -> bytes:
        data = self._pickled(output)
        if len(data) < _SMALLEST_COMPRESSED:
            return data
        packed: bytes = pa.compress(data, "zstd", asbytes=True)
        return _COMPRESSED + len(data).to_bytes(8, "little") + packed

    def _pickled(self, value: Any) -> bytes:
        try:
            self._pickler.dump(value)
            return b"".join(self._written)
        finally:
            self._pickler.clear_memo()
            self._written.clear()

    def _is_as_decoded(self, given: Any, name: str, value: Any) -> bool:
        """Whether the function has left a column as it found it. `==` would take 1.0 for 1."""
        if name in self._texts:  # the usual case, which needs no decoding
            values = [value] if type(given) is LazyRow else value
            if type(values) is list and _TEXT.issuperset(map(type, values)):
                return bool(values == given.pa_table.column(name).to_pylist())
        return self._pickled(value) == self._pickled(given.format(name))


def _plain(given: Any, result: Any, removed: Container[str]) -> Any:
    if type(result) not in _LAZY:
        return dict(result) if isinstance(result, Mapping) else result
    if result is given:
        return None
    unread = result.keys_to_format
    return {k: v for k, v in result.data.items() if k not in unread and k not in removed}


def restore(given: Any, output: Output) -> Any:
    """Do to the function's first argument what the function did, and return what it returned."""
    returned, read, assigned, deleted = output
    for name in read:
        given[name] = given.format(name)
    for name in deleted:
        del given[name]
    for name, value in assigned.items():
        given[name] = value
    return given if returned is None else returned


def mask_of(result: Any, rows: int) -> list[bool]:
    """What a batched filter's result says of each row."""
    if isinstance(result, (pa.Array, pa.ChunkedArray)):
        result = result.to_pylist()
    return list(map(bool, itertools.islice(result, rows)))


def loads(data: bytes) -> Output:
    if data.startswith(_COMPRESSED):
        data = pa.decompress(data[9:], int.from_bytes(data[1:9], "little"), "zstd", asbytes=True)
    output: Output = pickle.loads(data)
    return output


class _Pickler(pickle.Pickler):
    """Arrow and torch would pickle all the memory that a slice is cut from."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, pa.Array):
            return pa.concat_arrays([obj]).__reduce__()
        torch = sys.modules.get("torch")
        if torch and isinstance(obj, torch.Tensor):
            return obj.detach().cpu().clone().__reduce_ex__(5)
        pillow = sys.modules.get("PIL.Image")
        if pillow and isinstance(obj, pillow.Image):
            facts = {name: vars(obj)[name] for name in _IMAGE_FACTS if name in vars(obj)}
            return image, (pickle.dumps(obj, 5), facts)
        return NotImplemented


def image(pickled: bytes, facts: dict[str, Any]) -> Any:
    """Named inside stored segments, so it must stay here."""
    restored = pickle.loads(pickled)
    vars(restored).update(facts)
    return restored
