"""A digest for each row of a table, kept in arrays: no Python object outlives its window."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_digest

from ..hashing.errors import UnhashableError
from ..hashing.stream import WINDOW
from ..rows.parts import DIGEST
from ..rules.data.arrow_selections import take
from ..rules.data.datasets import MEDIA

_MOST_ROWS = 1 << 16
_T = pa.types

MediaReader = Callable[[str], bytes] | None


def of_rows(table: Any, indices: Any = None, media: MediaReader = None) -> Any:
    """Equal for rows of equal values, given equal types. `media` adds the files that they name."""
    if indices is None:
        step = max(1, min(WINDOW * len(table) // (table.nbytes + 1), _MOST_ROWS))
        windows = (table.slice(start, step) for start in range(0, len(table), step))
    else:
        windows = take(table, indices)  # type: ignore[assignment]
    digests = np.empty(len(table if indices is None else indices), DIGEST)
    done = 0
    for window in windows:
        for batch in window.combine_chunks().to_batches():
            columns = [_spelled(column, media) for column in batch.columns]
            digests[done : done + len(batch)] = _of_lines(np.hstack(columns))
            done += len(batch)
    return digests


def of_batches(rows: Any, starts: Any, stops: Any) -> Any:
    """A digest for each run of row digests."""
    return _shortened(
        _of_slices(rows.view(np.uint8), starts * rows.itemsize, stops * rows.itemsize)
    )


def mixed(digests: Any, other: Any) -> Any:
    """Digests that also depend on an array of numbers, or of other digests."""
    result = np.empty_like(digests)
    for start in range(0, len(digests), _MOST_ROWS):
        window = slice(start, start + _MOST_ROWS)
        result[window] = _of_lines(np.hstack([_lines(digests[window]), _lines(other[window])]))
    return result


def _spelled(array: Any, media: MediaReader) -> Any:
    """A line of bytes for each value, all of one width: the value itself, or a digest."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _spelled(array.storage, media)
    if _T.is_dictionary(kind):
        return _spelled(array.dictionary_decode(), media)
    if _T.is_null(kind) or not len(array):
        return np.zeros((len(array), 1), np.uint8)
    lines = _values(array, media)
    spelled = np.ones((len(array), 1 + lines.shape[1]), np.uint8)
    spelled[:, 1:] = lines
    if array.null_count:  # any bytes may lie under a null
        spelled[array.is_null().to_numpy(zero_copy_only=False)] = 0
    return spelled


def _values(array: Any, media: MediaReader) -> Any:
    kind = array.type
    if _T.is_struct(kind):
        fields = [_spelled(field, media) for field in array.flatten()]
        if media and kind == MEDIA:
            fields.append(_named_files(array, media))
        return np.hstack(fields) if fields else np.zeros((len(array), 0), np.uint8)
    if _T.is_list(kind) or _T.is_large_list(kind) or _T.is_fixed_size_list(kind):
        items = _spelled(array.flatten(), media)
        sizes = pc.list_value_length(array).fill_null(0).to_numpy().astype(np.int64)
        ends = np.cumsum(sizes) * items.shape[1]
        return _of_slices(items, ends - sizes * items.shape[1], ends)
    if _T.is_boolean(kind):
        return _values(array.cast(pa.uint8()), media)
    if _T.is_primitive(kind) or _T.is_decimal(kind) or _T.is_fixed_size_binary(kind):
        width = kind.byte_width
        data = np.frombuffer(array.buffers()[1], np.uint8, len(array) * width, array.offset * width)
        return data.reshape(len(array), width)
    if str(kind).removeprefix("large_").removesuffix("_view") in ("string", "binary"):
        array = array.cast(pa.large_binary())
        _, offsets, data = array.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
        return _of_slices(np.frombuffer(data or b"", np.uint8), bounds[:-1], bounds[1:])
    raise UnhashableError(f"Arrow values of type {kind} cannot be read row by row")


def _named_files(array: Any, media: Callable[[str], bytes]) -> Any:
    content, paths = array.flatten()
    named = pc.if_else(content.is_null(), paths, None).to_pylist()
    digests = [media(path) if path else b"" for path in named]
    return _values(pa.array(digests, pa.binary()), None)


def _lines(array: Any) -> Any:
    return np.ascontiguousarray(array).view(np.uint8).reshape(len(array), -1)


def _of_lines(lines: Any) -> Any:
    each = np.ascontiguousarray(lines).view(f"V{lines.shape[1]}").reshape(-1).tolist()
    digests = np.frombuffer(b"".join(map(xxh3_128_digest, each)), np.uint8)
    return _shortened(digests.reshape(len(lines), 16))


def _of_slices(data: Any, starts: Any, stops: Any) -> Any:
    view = memoryview(data.reshape(-1))
    digests = bytearray()
    for first in range(0, len(starts), _MOST_ROWS):
        window = slice(first, first + _MOST_ROWS)
        bounds = zip(starts[window].tolist(), stops[window].tolist(), strict=True)
        pieces = map(view.__getitem__, itertools.starmap(slice, bounds))
        digests += b"".join(map(xxh3_128_digest, pieces))
    return np.frombuffer(digests, np.uint8).reshape(len(starts), 16)


def _shortened(digests: Any) -> Any:
    return np.ascontiguousarray(digests[:, : DIGEST.itemsize]).reshape(-1).view(DIGEST)


class Finder:
    """Looks up digests among many."""

    def __init__(self, digests: Any) -> None:
        self._digests = digests
        self._order = np.argsort(digests["high"])
        self._sorted = digests["high"][self._order]

    def find(self, wanted: Any) -> Any:
        """A place that holds each digest, or -1."""
        nearest = np.searchsorted(self._sorted, wanted["high"])
        places = self._order[np.minimum(nearest, len(self._order) - 1)]
        return np.where(self._digests[places] == wanted, places, -1)
