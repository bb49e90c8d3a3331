"""What a function gave for one unit, as bytes from which the library can be given it again.

These are the function's own values and not Arrow's, since the library settles each column's type
on the rows around them: 1 may be written as 1.0 today, and as 1 once a row is deleted.
"""

from __future__ import annotations

import io
import itertools
import pickle
import sys
from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import pyarrow as pa
from datasets.formatting.formatting import LazyBatch, LazyRow

NOTHING = b""  # the function returned None, so it is run for its side effects

_LAZY = (LazyRow, LazyBatch)
_TEXT = pa.string()
_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_COMPRESSED = b"z"
_SMALLEST_COMPRESSED = 1024


class Output(NamedTuple):
    """Besides what is returned, the library keeps what was done to the row or batch in place."""

    returned: Any  # None for the row or batch itself
    read: list[str]  # columns that are written from their Python values, not copied as Arrow
    assigned: dict[str, Any]
    deleted: list[str]


def capture(given: Any, result: Any, removed: Container[str]) -> Output:
    """`given` is the function's first argument, after the call."""
    returned = result if type(result) is dict else _plain(given, result, removed)
    if type(given) not in _LAZY:
        return Output(returned, [], {}, [])
    columns, unread = given.pa_table.schema.names, given.keys_to_format
    replaced = returned if type(returned) is dict else ()
    read, assigned = [], {}
    for name, value in given.data.items():
        if name in unread or name in removed:
            continue
        if name not in columns:
            assigned[name] = value
        elif name in replaced:
            continue
        elif _is_as_decoded(given, name, value):
            read.append(name)
        else:
            assigned[name] = value
    return Output(returned, read, assigned, [name for name in columns if name not in given.data])


def _plain(given: Any, result: Any, removed: Container[str]) -> Any:
    if type(result) not in _LAZY:
        return dict(result) if isinstance(result, Mapping) else result
    if result is given:
        return None
    unread = result.keys_to_format
    return {k: v for k, v in result.data.items() if k not in unread and k not in removed}


def restore(given: Any, output: Output) -> Any:
    """Do to the function's first argument what the function did, and return what it returned."""
    for name in output.read:
        given[name] = given.format(name)
    for name in output.deleted:
        del given[name]
    for name, value in output.assigned.items():
        given[name] = value
    return given if output.returned is None else output.returned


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
        data = pickle.dumps(tuple(output), 5)  # as most are, and quicker
    else:
        data = _pickled(tuple(output))
    if len(data) < _SMALLEST_COMPRESSED:
        return data
    packed: bytes = pa.compress(data, "zstd", asbytes=True)
    return _COMPRESSED + len(data).to_bytes(8, "little") + packed


def loads(data: bytes) -> Output:
    if data.startswith(_COMPRESSED):
        data = pa.decompress(data[9:], int.from_bytes(data[1:9], "little"), "zstd", asbytes=True)
    return Output(*pickle.loads(data))


def _is_as_decoded(given: Any, name: str, value: Any) -> bool:
    """Whether the function has left a column as it found it. `==` would take 1.0 for 1."""
    column = given.pa_table.column(name)
    if column.type == _TEXT:  # the usual case, which needs no decoding
        if type(given) is LazyRow:
            return type(value) is str and value == column[0].as_py()
        if type(value) is list and set(map(type, value)) == {str}:
            return bool(value == column.to_pylist())
    return _pickled(value) == _pickled(given.format(name))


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
