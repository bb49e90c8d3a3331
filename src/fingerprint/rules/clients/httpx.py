"""httpx's clients and httpcore's pools, with httpx2 and httpcore2, which have the same layout."""

from __future__ import annotations

from typing import Any

from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ..instances import described
from ..reading import required, state_of
from ..unused import as_unused

_CONNECTIONS = frozenset(
    "_connections _pool _requests _optional_thread_lock _pool_lock _network_backend".split()
)
_TLS = ("verify_mode", "verify_flags", "check_hostname", "minimum_version", "maximum_version")


def _in_both(package: str, *classes: str) -> list[str]:
    return [f"{package}{suffix}.{name}" for suffix in ("", "2") for name in classes]


@rule(*_in_both("httpx", "BaseClient"))
def client(value: Any, scope: Scope) -> Node:
    return described(value, client_settings(value))


def client_settings(value: Any) -> dict[str, Any]:
    state = state_of(value)
    state.pop("_state", None)  # unopened, open or closed
    state["_timeout"] = plain_timeout(required(state, "_timeout"))
    return state


def plain_timeout(timeout: Any) -> Any:
    """Importing openai or anthropic writes that package's name into the class `Timeout`."""
    return timeout.as_dict() if type(timeout).__name__ == "Timeout" else timeout


@rule(*_in_both("httpx", "Headers"))
def headers(value: Any, scope: Scope) -> Node:
    # Worked out on first use, unless it is given, and then it is seldom one of these.
    found = state_of(value).get("_encoding") in ("ascii", "utf-8")
    return as_unused(value, scope, reset={"_encoding": None} if found else {})


@rule(*_in_both("httpx", "DigestAuth"))
def digest_auth(value: Any, scope: Scope) -> Node:
    return as_unused(value, scope, reset={"_last_challenge": None, "_nonce_count": 1})


@rule(*_in_both("httpcore", "ConnectionPool", "AsyncConnectionPool"))
def pool(value: Any, scope: Scope) -> Node:
    state = {name: part for name, part in state_of(value).items() if name not in _CONNECTIONS}
    for name in ("_ssl_context", "_proxy_ssl_context"):
        if (context := state.get(name)) is not None:
            # Python cannot read a context's own certificate back.
            state[name] = {setting: int(getattr(context, setting)) for setting in _TLS}
    return described(value, state)
