"""Digests that tell, within one process, whether a value has changed. They are no keys."""

from __future__ import annotations

from typing import Any

from xxhash import xxh3_128_digest

from ..hashing import kinds
from ..hashing.graph import build
from ..hashing.node import Editor
from ..hashing.scalars import SCALARS, encode
from ..rules.databases import rows_changed_through
from .survey import nodes_below


def digest_now(value: Any, editor: Editor | None = None) -> bytes:
    """What cannot be read counts by its address."""
    graph = build([value], ordered=True, lenient=True, editor=editor)
    if not graph.errors:
        return graph.root.digest
    unread = (node.source for node in nodes_below([graph.root]) if node.kind == kinds.UNREADABLE)
    return graph.root.digest + encode(sum(map(rows_changed_through, unread)))


def plain_digest(value: Any) -> bytes | None:
    """At the speed of C, but only for plain data and arrays."""
    try:
        return xxh3_128_digest(encode(value))
    except ValueError:
        return None


def checksum(values: list[Any]) -> bytes:
    return plain_digest(values) or digest_now(values)


def is_fixed(value: Any) -> bool:
    cls = type(value)
    return cls in SCALARS or (cls in (tuple, frozenset) and all(map(is_fixed, value)))
