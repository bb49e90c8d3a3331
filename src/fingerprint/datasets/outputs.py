"""What a function gave for one unit, as bytes from which the library can be given it again.

These are the function's own values and not Arrow's, since the library settles each column's type
on the rows around them: 1 may be written as 1.0 today, and as 1 once a row is deleted.
"""

from __future__ import annotations

import io
import itertools
import pickle
import sys
from collections.abc import Container, Iterable, Mapping
from typing import Any

import pyarrow as pa
from datasets import Value
from datasets.formatting.formatting import LazyBatch, LazyRow

NOTHING = b""  # the function returned None, so it is run for its side effects

_LAZY = (LazyRow, LazyBatch)
_TEXT = frozenset({str, type(None)})
_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_NO_NAMES: list[str] = []
_NO_VALUES: dict[str, Any] = {}
_COMPRESSED = b"z"
_SMALLEST_COMPRESSED = 1024


# Besides what is returned, the library keeps what was done to the row or batch in place. So:
# what is returned, or None for the row or batch itself; the columns that were read, which are
# written from their Python values; those that were assigned; and those that were deleted.
Output = tuple[Any, list[str], dict[str, Any], list[str]]


class Capturer:
    """It runs once for each row, so it works out beforehand what it can."""

    def __init__(self, features: Any, removed: Iterable[str]) -> None:
        self._columns = set(features)
        self._texts = {name for name in features if features[name] == Value("string")}
        self._removed = frozenset(removed)

    def capture(self, given: Any, result: Any) -> Output:
        """`given` is the function's first argument, after the call."""
        returned = result if type(result) is dict else _plain(given, result, self._removed)
        if type(given) not in _LAZY:
            return returned, [], {}, []
        data, unread, columns = given.data, given.keys_to_format, self._columns
        read, assigned = [], {}
        for name in data:
            if name in unread or name in self._removed:
                continue
            if name not in columns:
                assigned[name] = data[name]
            elif type(returned) is dict and name in returned:
                continue
            elif self._is_as_decoded(given, name, data[name]):
                read.append(name)
            else:
                assigned[name] = data[name]
        deleted = [] if columns <= data.keys() else sorted(columns - data.keys())
        return returned, read, assigned, deleted

    def row_bytes(self, given: Any, result: Any) -> bytes:
        """As `dumps(capture(...))`. A row that only has its columns replaced needs no capturing."""
        if result is None:
            return NOTHING
        if type(result) is dict and type(given) is LazyRow and given.data.keys() == self._columns:
            only_replaced = self._columns.difference(given.keys_to_format, result) <= self._removed
            if only_replaced and _SCALARS.issuperset(map(type, result.values())):
                data = pickle.dumps((result, _NO_NAMES, _NO_VALUES, _NO_NAMES), 5)
                if len(data) < _SMALLEST_COMPRESSED:
                    return data
        return dumps(self.capture(given, result))

    def _is_as_decoded(self, given: Any, name: str, value: Any) -> bool:
        """Whether the function has left a column as it found it. `==` would take 1.0 for 1."""
        if name in self._texts:  # the usual case, which needs no decoding
            values = [value] if type(given) is LazyRow else value
            if type(values) is list and _TEXT.issuperset(map(type, values)):
                return bool(values == given.pa_table.column(name).to_pylist())
        return _pickled(value) == _pickled(given.format(name))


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


def dumps(output: Output) -> bytes:
    returned, _, assigned, _ = output
    if (
        not assigned
        and type(returned) is dict
        and _SCALARS.issuperset(map(type, returned.values()))
    ):
        data = pickle.dumps(output, 5)  # as most are, and quicker
    else:
        data = _pickled(output)
    if len(data) < _SMALLEST_COMPRESSED:
        return data
    packed: bytes = pa.compress(data, "zstd", asbytes=True)
    return _COMPRESSED + len(data).to_bytes(8, "little") + packed


def loads(data: bytes) -> Output:
    if data.startswith(_COMPRESSED):
        data = pa.decompress(data[9:], int.from_bytes(data[1:9], "little"), "zstd", asbytes=True)
    output: Output = pickle.loads(data)
    return output


def _pickled(value: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file, 5).dump(value)
    return file.getvalue()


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
            # The library writes an image as its path if it has one, and else in its format.
            facts = {name: vars(obj)[name] for name in ("filename", "format") if name in vars(obj)}
            return image, (pickle.dumps(obj, 5), facts)
        return NotImplemented


def image(pickled: bytes, facts: dict[str, Any]) -> Any:
    """Named inside stored segments, so it must stay here."""
    restored = pickle.loads(pickled)
    vars(restored).update(facts)
    return restored
