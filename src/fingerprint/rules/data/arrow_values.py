"""The digest of an Arrow column's values, whatever its chunks, offsets and bytes under nulls.

Each kind of fact (where the nulls are, the lengths, the bytes) goes to a stream of its own, so
pieces can be fed in at any size.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_digest

from ...hashing.errors import UnhashableError
from ...hashing.scalars import encode
from ...hashing.stream import WINDOW, Stream

_ROWS = WINDOW // 16
_SMALL_CHUNK = 2048
_T = pa.types
# With the type of their offsets.
_TEXT = dict.fromkeys([pa.string(), pa.binary()], pa.uint32())
_TEXT |= dict.fromkeys([pa.large_string(), pa.large_binary()], pa.uint64())


def digest_chunks(chunks: Iterable[Any], kind: Any) -> bytes:
    column = Column(kind)
    if "dictionary<" not in str(kind):
        chunks = _gathered(chunks)
    for chunk in chunks:
        column.write(chunk)
    return column.digest()


def _gathered(chunks: Iterable[Any]) -> Iterator[Any]:
    """Join small chunks, since each call into Arrow costs as much as thousands of values."""
    waiting: list[Any] = []
    total = 0
    for chunk in chunks:
        size = chunk.nbytes if len(chunk) < _SMALL_CHUNK else WINDOW
        if waiting and (total + size > WINDOW or len(waiting) == _SMALL_CHUNK):
            yield pa.concat_arrays(waiting) if len(waiting) > 1 else waiting[0]
            waiting, total = [], 0
        waiting.append(chunk)
        total += size
    if waiting:
        yield pa.concat_arrays(waiting) if len(waiting) > 1 else waiting[0]


class Column:
    def __init__(self, kind: Any) -> None:
        self.kind = kind
        self.rows = self._text_size = 0
        self.nulls, self.lengths, self.bytes = Stream(), Stream(), Stream()
        self.children = [Column(child) for child in _child_types(kind)]
        self.dictionaries: list[Any] = []

    def digest(self) -> bytes:
        digests = [stream.digest() for stream in (self.nulls, self.lengths, self.bytes)]
        digests += [child.digest() for child in self.children]
        if known := [values for values in self.dictionaries if len(values)]:
            # The categories, used or not, in order of first sight.
            categories = known[0] if len(known) == 1 else pc.unique(pa.chunked_array(known))
            digests.append(digest_chunks([categories], categories.type))
        return xxh3_128_digest(encode((self.rows, digests)))

    def write(self, array: Any) -> None:
        kind = self.kind
        if _T.is_dictionary(kind):
            known, values = self.dictionaries, array.dictionary
            if not known or not (_same_memory(known[-1], values) or known[-1].equals(values)):
                known.append(values)
                self._widest = _widest(values)
            step = WINDOW // self._widest
        elif _T.is_run_end_encoded(kind):
            step = WINDOW // _widest(array.values)
        elif _is_fixed(kind):
            step = WINDOW // max(kind.byte_width, 8)
        elif "_view" in str(kind).partition("<")[0] or (self.children and array.null_count):
            step = WINDOW * len(array) // (array.nbytes + 1)  # reading these makes a copy
        else:
            step = _ROWS
        in_place = not array.null_count and (_is_fixed(kind) or _is_text(kind))
        step = max(1, len(array) if in_place else min(step, _ROWS))
        for start in range(0, len(array), step):
            self._write(array.slice(start, step))

    def _write(self, array: Any) -> None:
        kind, children = self.kind, self.children
        if isinstance(kind, pa.BaseExtensionType):
            children[0].write(array.storage)
        elif _T.is_dictionary(kind):
            self._write_nulls(array.indices)
            children[0].write(array.dictionary_decode())
        elif _T.is_run_end_encoded(kind):
            children[0].write(pc.run_end_decode(array))
        elif _T.is_string_view(kind) or _T.is_binary_view(kind):
            children[0].write(array.cast(children[0].kind))
        elif _T.is_union(kind):
            self._write_union(array)
        elif not _T.is_null(kind):
            self._write_nulls(array)
            self._write_values(array)
        self.rows += len(array)

    def _write_nulls(self, array: Any) -> None:
        if array.null_count:
            places = pc.indices_nonzero(array.is_null())
            _write_fixed(self.nulls, pc.add(places, pa.scalar(self.rows, pa.uint64())))

    def _write_values(self, array: Any) -> None:
        kind = self.kind
        if _T.is_struct(kind):
            for child, field in zip(self.children, array.flatten(), strict=True):
                child.write(field)
        elif self.children:  # some kind of list
            if _T.is_map(kind):
                array = array.cast(pa.list_(self.children[0].kind))
            _write_fixed(self.lengths, pc.list_value_length(array))
            self.children[0].write(array.flatten())
        elif _T.is_boolean(kind):
            _write_fixed(self.bytes, array.cast(pa.uint8()))
        elif _is_fixed(kind):
            _write_fixed(self.bytes, array)
        elif _is_text(kind):
            self._write_text(array)
        else:
            raise UnhashableError(f"Arrow values of type {kind} cannot be read")

    def _write_text(self, array: Any) -> None:
        """The bytes, and where each value ends among all the column's bytes."""
        _, raw_offsets, data = array.buffers()
        width = _TEXT[array.type]
        offsets = pa.Array.from_buffers(
            width, len(array) + 1, [None, raw_offsets], offset=array.offset
        )
        start, end = offsets[0].as_py(), offsets[-1].as_py()
        if array.null_count and (pc.sum(pc.binary_length(array)).as_py() or 0) != end - start:
            # There are bytes under the nulls.
            if end - start <= WINDOW or len(array) == 1:
                self._write_text(array.fill_null(pa.scalar(b"").cast(array.type)))
            else:
                self._write_text(array.slice(0, len(array) // 2))
                self._write_text(array.slice(len(array) // 2))
            return
        shift = (self._text_size - start) % (1 << width.bit_width)  # the sums wrap around
        step = _ROWS if shift else len(array)
        for first in range(1, len(offsets), step):
            ends = offsets.slice(first, step)
            _write_fixed(self.lengths, pc.add(ends, pa.scalar(shift, width)) if shift else ends)
        if end > start:
            self.bytes.write(data[start:end])
            self._text_size += end - start

    def _write_union(self, array: Any) -> None:
        codes = self.kind.type_codes
        for item in array:
            self.bytes.write(bytes([item.type_code]))
            child = self.children[codes.index(item.type_code)]
            child.write(pa.repeat(item.value, 1) if item.is_valid else pa.nulls(1, child.kind))


def _child_types(kind: Any) -> list[Any]:
    if isinstance(kind, pa.BaseExtensionType):
        return [kind.storage_type]
    if _T.is_dictionary(kind) or _T.is_run_end_encoded(kind):
        return [kind.value_type]
    if _T.is_string_view(kind) or _T.is_binary_view(kind):
        return [pa.large_binary()]
    return [kind.field(n).type for n in range(kind.num_fields)]


def _is_fixed(kind: Any) -> bool:
    if isinstance(kind, pa.BaseExtensionType) or _T.is_boolean(kind) or _T.is_null(kind):
        return False
    return bool(_T.is_primitive(kind) or _T.is_decimal(kind) or _T.is_fixed_size_binary(kind))


def _is_text(kind: Any) -> bool:
    return not isinstance(kind, pa.BaseExtensionType) and kind in _TEXT


def _write_fixed(stream: Stream, array: Any) -> None:
    if array.null_count:
        array = array.drop_null()
    if size := len(array) * array.type.byte_width:
        stream.write(array.buffers()[1].slice(array.offset * array.type.byte_width, size))


def _widest(dictionary: Any) -> int:
    """How many bytes one decoded value may take."""
    if _is_text(dictionary.type):
        return 8 + int(pc.max(pc.binary_length(dictionary)).as_py() or 0)
    return 8 + int(dictionary.nbytes) // max(len(dictionary), 1)


def _same_memory(a: Any, b: Any) -> bool:
    first, second = ([part and part.address for part in array.buffers()] for array in (a, b))
    return first == second and (a.offset, len(a)) == (b.offset, len(b))
