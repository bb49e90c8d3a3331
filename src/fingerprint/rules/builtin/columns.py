"""The bulk path: a long list of plain data, digested a column at a time at the speed of C.

Whether a list takes this path follows from its value alone, never from aliasing.
"""

from __future__ import annotations

from itertools import chain, compress, repeat
from operator import is_, itemgetter
from typing import Any

from xxhash import xxh3_128

from ...hashing.pins import replaced_containers
from ...hashing.scalars import RUN, SCALARS, all_inline, encode, encode_column, types_of

# Shorter containers keep a node for each item, so that a diff can name the item.
SHORTEST = 257
# Shared items are read once per reference here, so the work per item of the list is capped.
_DEEPEST = 6
_MOST_PARTS_PER_ITEM = 256
_TAGS = {list: 1, tuple: 2, dict: 3} | dict.fromkeys(SCALARS, 0)


class _NotPlain(Exception):
    pass


def digest_columns(items: list[Any], ordered: bool) -> bytes | None:
    """The digest of a list of small, plain values, or None if it holds anything else."""
    writer = _Writer(ordered)
    try:
        # In runs, so that the columns stay small and a list that is not plain fails early.
        for start in range(0, len(items), RUN // 4):
            run = items[start : start + RUN // 4]
            writer.allowance = _MOST_PARTS_PER_ITEM * len(run)
            writer.column(run, 0)
    except _NotPlain:
        return None
    return writer.state.digest()


class _Writer:
    def __init__(self, ordered: bool) -> None:
        self.ordered = ordered
        self.state = xxh3_128()
        self.allowance = 0

    def column(self, values: list[Any], depth: int) -> None:
        types = types_of(values)
        if all_inline(values, types):
            self.state.update(b"s" + encode_column(values, types))
        elif depth == _DEEPEST or types <= SCALARS or not types <= _TAGS.keys():
            raise _NotPlain
        elif len(types) > 1:
            tags = list(map(_TAGS.__getitem__, map(type, values)))
            self.state.update(b"m" + encode(bytes(tags)))
            for tag in sorted(set(tags)):
                self.column(list(compress(values, map(is_, tags, repeat(tag)))), depth)
        else:
            self._containers(values, types.pop(), depth + 1)

    def _containers(self, values: list[Any], cls: type, depth: int) -> None:
        if replaced_containers and not replaced_containers.isdisjoint(map(id, values)):
            raise _NotPlain
        lengths = list(map(len, values))
        self.allowance -= sum(lengths)
        if self.allowance < 0:
            raise _NotPlain
        even = lengths.count(lengths[0]) == len(lengths)
        self.state.update(encode((cls.__name__, len(lengths), lengths[0] if even else lengths)))
        parts = list(chain.from_iterable(values))
        if cls is dict:
            self._dicts(values, parts, max(lengths), depth)
        else:
            self.column(parts, depth)

    def _dicts(self, rows: list[dict[Any, Any]], keys: list[Any], width: int, depth: int) -> None:
        # A dict this long may be a vocabulary, whose order never counts.
        if width >= SHORTEST or types_of(keys) not in ({str}, {int}, set()):
            raise _NotPlain
        fields = list(rows[0]) if self.ordered else sorted(rows[0])
        same_size = len(keys) == width * len(rows) and len(fields) == width
        if same_size and self._have_same_fields(keys, fields, len(rows)):
            self.state.update(b"r" + encode(fields))
            for field in fields:
                self.column(list(map(itemgetter(field), rows)), depth)
            return
        if self.ordered:
            values = list(chain.from_iterable(map(dict.values, rows)))
        else:
            keys = list(chain.from_iterable(map(sorted, rows)))
            values = [row[key] for row in rows for key in sorted(row)]
        self.column(keys, depth)
        self.column(values, depth)

    def _have_same_fields(self, keys: list[Any], fields: list[Any], rows: int) -> bool:
        return keys == fields * rows if self.ordered else len(set(keys)) == len(fields)
