"""The code in a project's files, for a function that may import any module by name."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from ...bytecode.summary import summarise
from ...hashing import kinds
from ...hashing.errors import UnhashableError
from ...hashing.node import Node, labelled
from ...hashing.walk import Scope

_MOST_FILES = 2000
_NOT_SOURCE = ("__pycache__", "site-packages", "node_modules")


def all_sources(namespace: Mapping[str, Any], detail: None, scope: Scope) -> Node:
    """Every module under the import root of these globals. None of them is run."""
    file = namespace.get("__file__")
    root = top = os.path.dirname(os.path.abspath(file)) if file else os.getcwd()
    while os.path.isfile(os.path.join(root, "__init__.py")):
        top, root = root, os.path.dirname(root)
    start = top if os.path.basename(root) in ("site-packages", "dist-packages") else root
    parts: dict[str, Node] = {}
    for path in _modules(start):
        if len(parts) == _MOST_FILES:
            raise UnhashableError(
                f"it imports a module by a computed name, and {start} holds more than "
                f"{_MOST_FILES:,} that it could be; use an import statement"
            )
        with open(path, "rb") as source:
            name = os.path.relpath(path, root).replace(os.sep, "/")
            parts[name] = Node(kinds.FILE, data=_digest(source.read()))
    return labelled(kinds.FOLDER, dict(sorted(parts.items())), keyed=True, public=frozenset(parts))


def _modules(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if name.isidentifier()
            and name not in _NOT_SOURCE
            and not os.path.exists(os.path.join(parent, name, "pyvenv.cfg"))
        ]
        for name in files:
            if name.endswith(".py") and name[:-3].isidentifier():
                yield os.path.join(parent, name)


@functools.lru_cache(maxsize=_MOST_FILES)
def _digest(source: bytes) -> bytes:
    try:
        with warnings.catch_warnings(action="ignore"):
            return summarise(compile(source, "<module>", "exec", dont_inherit=True)).digest
    except (SyntaxError, ValueError):  # it cannot be imported, so it cannot run
        return b""
