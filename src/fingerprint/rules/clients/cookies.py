"""The standard library's cookie jars, which requests and httpx use."""

from __future__ import annotations

from typing import Any

from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..unused import as_unused

# Each request notes the time. httpx2 also keeps when its next cookie expires.
_CLOCKS = frozenset({"_now", "_next_expiry"})


@rule("http.CookieJar", "http.CookiePolicy")
def jar_or_policy(value: Any, scope: Scope) -> Node:
    return as_unused(value, scope, unset=_CLOCKS)


@rule("http.Cookie")
def cookie(value: Any, scope: Scope) -> Node:
    """A cookie may say who is asking, so it counts. Its expiry only decides whether it is sent."""
    return as_unused(value, scope, reset={"expires": "expired" if value.is_expired() else None})
