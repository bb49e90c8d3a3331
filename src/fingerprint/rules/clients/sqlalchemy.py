"""SQLAlchemy's engines, by address. No key can show a database's rows, so each warns once."""

from __future__ import annotations

import inspect
from typing import Any

from ...hashing.errors import UnhashableError
from ...hashing.node import Node
from ...hashing.registry import rule
from ...hashing.walk import Scope
from ...report import warn
from ..code.patches import is_patch
from ..instances import described
from ..reading import required, state_of

_SECRETS = ("password", "passwd")
_warned: set[str] = set()


@rule("sqlalchemy.Engine")
def engine(value: Any, scope: Scope) -> Node:
    url, pool = value.url, value.pool
    address = repr(url)  # without its password
    in_sqlite = url.get_backend_name() == "sqlite"
    in_memory = in_sqlite and url.database in (None, "", ":memory:")
    if in_memory and _has_connected(pool):
        raise UnhashableError("its database is in memory, so its address does not identify it")
    if address not in _warned:
        _warned.add(address)
        warn(
            f"the SQLAlchemy engine for {address.partition('?')[0]} is keyed by its address, "
            "so a stored result is served even after its rows change. Say which rows it holds: "
            'fingerprint.pin(engine, "a name and version")'
        )
    settings = {
        "url": address,
        "connect": _way_to_connect(pool),
        "on connect": [listener for listener in pool.dispatch.connect if is_patch(listener)],
        "execution_options": dict(value.get_execution_options()),
    }
    # The pool opens SQLite's file once, so later calls would not be seen to read it.
    files = [url.database, f"{url.database}-wal"] if in_sqlite and not in_memory else []
    return described(value, settings, files_read=files.copy)


def _has_connected(pool: Any) -> bool:
    state = state_of(pool)
    if hasattr(pool, "checkedin"):
        return bool(pool.checkedin() + pool.checkedout())
    return bool(state.get("_all_conns") or state.get("connection"))


def _way_to_connect(pool: Any) -> Any:
    """The user's `creator`, or else the options that go to the driver."""
    creator = pool._creator
    if not str(getattr(creator, "__module__", "")).startswith("sqlalchemy."):
        return creator
    options = required(inspect.getclosurevars(creator).nonlocals, "cparams")
    return {name: options[name] for name in sorted(options) if name not in _SECRETS}
