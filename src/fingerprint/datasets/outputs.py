"""What a function gave for one unit, as bytes from which the library can be given it again.

These are the function's own values and not Arrow's, since the library settles each column's type
on the rows around them: 1 may be written as 1.0 today, and as 1 once a row is deleted.
"""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Container, Iterable, Mapping
from typing import Any

import pyarrow as pa
from datasets import Image, Value
from datasets.formatting.formatting import LazyBatch, LazyRow

from ..pickling import values

NOTHING = b""  # the function returned None, so it is run for its side effects

_LAZY = (LazyRow, LazyBatch)
_TEXT = frozenset({str, type(None)})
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
        self._images = [name for name in features if features[name] == Image()]
        self._removed = frozenset(removed)
        # It would take long to see whether such a column was changed, and nobody is going to look.
        self._skipped = {name for name in removed if not isinstance(features.get(name), Value)}

    def capture(self, given: Any, result: Any) -> tuple[Output, bool]:
        """With whether it holds only while `remove_columns` does. `given` is the first argument."""
        returned = result if type(result) is dict else _plain(given, result, self._removed)
        needs_removal = type(result) in _LAZY and result is not given
        if type(given) not in _LAZY:
            return (returned, [], {}, []), needs_removal
        data, unread, columns = given.data, given.keys_to_format, self._columns
        for name in self._images:
            if name in data and name not in unread:
                _note_sources(data[name], given.pa_table.column(name))
        read, assigned, left = [], {}, 0
        for name in data:
            if name not in columns:
                assigned[name] = data[name]
                continue
            left += 1
            if name in unread or (type(returned) is dict and name in returned):
                continue
            if name in self._skipped:
                needs_removal = True
                read.append(name)
            elif self._is_as_decoded(given, name, data[name]):
                read.append(name)
            else:
                assigned[name] = data[name]
        deleted = [] if left == len(columns) else sorted(columns - data.keys())
        return (returned, read, assigned, deleted), needs_removal

    def _is_as_decoded(self, given: Any, name: str, value: Any) -> bool:
        """Whether the function has left a column as it found it. `==` would take 1.0 for 1."""
        if name in self._texts:  # the usual case, which needs no decoding
            texts = [value] if type(given) is LazyRow else value
            if type(texts) is list and _TEXT.issuperset(map(type, texts)):
                return bool(texts == given.pa_table.column(name).to_pylist())
        return values.dumps(value) == values.dumps(given.format(name))


def _note_sources(decoded: Any, cells: Any) -> None:
    """So that an image which is returned untouched is stored as its file, and not as pixels."""
    import PIL.Image

    from ..pickling import pillow

    for image, cell in zip(decoded if type(decoded) is list else [decoded], cells, strict=False):
        if isinstance(image, PIL.Image.Image) and cell.is_valid and cell["bytes"].is_valid:
            pillow.sources.set(image, cell["bytes"].as_py())


def dumps(output: Output) -> bytes:
    data = values.dumps(output)
    if len(data) < _SMALLEST_COMPRESSED:
        return data
    packed: bytes = pa.compress(data, "zstd", asbytes=True)
    return _COMPRESSED + len(data).to_bytes(8, "little") + packed


def _plain(given: Any, result: Any, removed: Container[str]) -> Any:
    if type(result) not in _LAZY:
        return dict(result) if isinstance(result, Mapping) else result
    if result is given:
        return None
    unread = result.keys_to_format
    return {k: v for k, v in result.data.items() if k not in unread and k not in removed}


def restore(given: Any, output: Output, removed: Container[str] = ()) -> Any:
    """Do to the function's first argument what the function did, and return what it returned."""
    returned, read, assigned, deleted = output
    for name in read:
        if name not in removed:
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


def image(pickled: bytes, facts: dict[str, Any]) -> Any:
    """Named inside the segments of release 0.2, so it must stay here."""
    restored = pickle.loads(pickled)
    vars(restored).update(facts)
    return restored
