"""Scalars and their bytes, and the digest of one node."""

from __future__ import annotations

import marshal
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from operator import countOf
from typing import Any

from xxhash import xxh3_128_digest

from .node import Node

NUMBERS = frozenset({type(None), bool, int, float, complex})
TEXT = frozenset({str, bytes})
SCALARS = NUMBERS | TEXT
# Longer text is a node of its own, so that it is read once however often it is shared.
LONGEST_INLINE = 4096
# Long lists are encoded in runs that stay in the processor's cache.
RUN = 8192
# In a node's own bytes, the place of a value that has a node of its own.
CHILD = ()


def encode(value: Any) -> bytes:
    """Tagged, length-prefixed bytes for scalars, and for lists and tuples of them.

    Version 2 is the last marshal format that records neither aliasing nor interning.
    """
    return marshal.dumps(value, 2)


def encode_each(values: Iterable[Any]) -> Iterator[bytes]:
    return map(marshal.dumps, values, repeat(2))


def encode_column(values: list[Any], types: set[type]) -> bytes:
    """As `encode`, but quicker for text."""
    if types == {str}:
        joined = "\0".join(values).encode("utf-8", "surrogatepass")
        if joined.count(0) == len(values) - 1:
            return b"J" + encode(len(joined)) + joined
    return encode(values)


def types_of(values: Sequence[Any]) -> set[type]:
    if len(values) > 16 and (first := type(values[0])) is type(values[-1]):
        if countOf(map(type, values), first) == len(values):  # quicker than filling a set
            return {first}
    return set(map(type, values))


def all_inline(values: Sequence[Any], types: set[type]) -> bool:
    """Whether values of these types are all short scalars."""
    if types <= NUMBERS:
        return True
    if not types <= SCALARS:
        return False
    text = values if types <= TEXT else [v for v in values if type(v) in TEXT]
    return max(map(len, text)) <= LONGEST_INLINE


def without_children(values: Sequence[Any], start: int, children: list[int]) -> Sequence[Any]:
    """The values with a marker in place of each child, whose positions go to `children`."""
    if len(values) > 64:
        types = types_of(values)
        if all_inline(values, types):
            return values
        if types.isdisjoint(SCALARS):
            children += range(start, start + len(values))
            return [CHILD] * len(values)
    inline = list(values)
    for n, value in enumerate(values):
        cls = type(value)
        if cls not in NUMBERS and (cls not in TEXT or len(value) > LONGEST_INLINE):
            inline[n] = CHILD
            children.append(start + n)
    return inline


def combine(node: Node, digests: Iterable[bytes]) -> bytes:
    """The digest of a node whose children have these digests."""
    if node.unordered:
        digests = sorted(digests)
    return xxh3_128_digest(node.own + b"".join(digests))


def leaf(kind: str, data: Any, **fields: Any) -> Node:
    """A finished node with no parts, as the pickler would digest it."""
    digest = xxh3_128_digest(encode((kind, data, None, 0)) + _NO_VALUES)
    return Node(kind, data=data, own=digest, digest=digest, **fields)


_NO_VALUES = encode([])
