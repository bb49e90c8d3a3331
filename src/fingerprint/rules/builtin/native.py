"""Native objects that cannot be pickled, but show all that they hold."""

from __future__ import annotations

from typing import Any

from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.stream import digest_of
from ...hashing.walk import Scope
from ..instances import described
from ..reading import state_of

_SHAKE_LENGTH = 32
_METHODS = ("decode", "encode")


@rule("mmap.mmap")
def memory_map(value: Any, scope: Scope) -> Node:
    node = described(value, state_of(value))
    node.add("content", digest_of(value))
    node.add("position", value.tell())
    return node


@rule("_hashlib.HASH", "_hashlib.HMAC", "_blake2.blake2b", "_blake2.blake2s")
def running_hash(value: Any, scope: Scope) -> Node:
    """Its digest follows from its key and from all that it has been fed."""
    digest = value.digest() if value.digest_size else value.digest(_SHAKE_LENGTH)
    return Node("running hash", data=(value.name, digest), name=value.name)


@rule("msgspec.Decoder", "msgspec.Encoder")
def codec(value: Any, scope: Scope) -> Node:
    options = {name: getattr(value, name) for name in dir(value) if name[0] != "_"}
    return described(value, {k: v for k, v in options.items() if not k.startswith(_METHODS)})
