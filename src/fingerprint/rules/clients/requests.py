"""requests' sessions, and the urllib3 pools below them."""

from __future__ import annotations

import collections
import threading
from typing import Any

from ...hashing.node import IfReadable, Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..reading import state_of
from ..unused import as_unused

_CONNECTIONS = frozenset({"poolmanager", "proxy_manager"})


@rule("requests.Session", "requests.HTTPAdapter")
def session_or_adapter(value: Any, scope: Scope) -> Node:
    node = as_unused(value, scope, unset=_CONNECTIONS)
    node.hides = None
    # Pickling keeps a fixed list of attributes. That would miss a subclass's base URL, or a
    # `request` that has been replaced.
    for name, part in sorted(state_of(value).items()):
        if name not in _CONNECTIONS and f".{name}" not in (node.labels or ()):
            node.add(f".{name}", IfReadable(part))
    return node


@rule("requests.HTTPDigestAuth")
def digest_auth(value: Any, scope: Scope) -> Node:
    return as_unused(value, scope, reset={"_thread_local": threading.local()})  # the last nonce


@rule("urllib3.RecentlyUsedContainer")
def pools(value: Any, scope: Scope) -> Node:
    return as_unused(value, scope, reset={"_container": collections.OrderedDict()})
