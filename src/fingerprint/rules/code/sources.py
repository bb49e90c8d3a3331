"""The code in a project's files, for a function that may import any module by name."""

from __future__ import annotations

import os
import sys
import warnings
import zipfile
import zipimport
from collections.abc import Iterator, Mapping
from typing import Any

from ...bytecode.summary import summarise
from ...hashing import kinds
from ...hashing.errors import UnhashableError
from ...hashing.node import Node, labelled
from ...hashing.stream import digest_of
from ...hashing.walk import Scope
from ..index import remembered

_MOST_FILES = 2000
_NOT_SOURCE = ("__pycache__", "site-packages", "node_modules")
# All else that a digest depends on. A release that reads bytecode in another way needs a new tag.
_TAG = f"code {sys.version} {sys.flags.optimize}"


def all_sources(namespace: Mapping[str, Any], detail: None, scope: Scope) -> Node:
    """Every module under the import root of these globals, and in the project's zip files.

    None of them is run.
    """
    loader = namespace.get("__loader__")
    archives = [entry for entry in sys.path if _is_projects_archive(entry)]
    parts: dict[str, Node] = {}
    if isinstance(loader, zipimport.zipimporter):
        archives.append(loader.archive)
    else:
        parts |= _beside(namespace.get("__file__"), scope)
    for archive in dict.fromkeys(map(os.path.abspath, archives)):
        parts |= _in_archive(archive)
    return labelled(kinds.FOLDER, dict(sorted(parts.items())), keyed=True, public=frozenset(parts))


def _beside(file: str | None, scope: Scope) -> dict[str, Node]:
    root = top = os.path.dirname(os.path.abspath(file)) if file else os.getcwd()
    while os.path.isfile(os.path.join(root, "__init__.py")):
        top, root = root, os.path.dirname(root)
    start = top if os.path.basename(root) in ("site-packages", "dist-packages") else root
    # Several modules of one package may import by name.
    known: dict[str, dict[str, Node]] = scope.notes.setdefault("source folders", {})
    if start not in known:
        known[start] = _in_folder(start, root)
    return known[start]


def _in_folder(start: str, root: str) -> dict[str, Node]:
    parts: dict[str, Node] = {}
    prefix = os.path.join(root, "")
    for path in _modules(start):
        if len(parts) == _MOST_FILES:
            raise _too_many(start)
        name = path.removeprefix(prefix).replace(os.sep, "/")
        parts[name] = Node(kinds.FILE, data=_digest_of_file(path))
    return parts


def _is_projects_archive(entry: Any) -> bool:
    if type(entry) is not str or not os.path.isfile(entry):
        return False
    is_installed = "site-packages" in entry or os.path.basename(entry).startswith("python3")
    return not is_installed and zipfile.is_zipfile(entry)


def _in_archive(path: str) -> dict[str, Node]:
    parts = {}
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith((".py", ".pyc"))]
        names = [name for name in names if "__pycache__" not in name]
        if len(names) > _MOST_FILES:
            raise _too_many(path)
        for name in names:
            content = archive.read(name)
            digest = _digest(content) if name.endswith(".py") else digest_of(content)
            parts[f"{os.path.basename(path)}/{name}"] = Node(kinds.FILE, data=digest)
    return parts


def _too_many(place: str) -> UnhashableError:
    return UnhashableError(
        f"it imports a module by a computed name, and {place} holds more than "
        f"{_MOST_FILES:,} that it could be; use an import statement"
    )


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


def _digest_of_file(path: str) -> bytes:
    def read() -> bytes:
        with open(path, "rb") as file:
            return _digest(file.read())

    return remembered(_TAG, [path], read)


def _digest(source: bytes) -> bytes:
    """Kept by content too, so that a new checkout or a reinstall compiles nothing."""
    return remembered(f"{_TAG} {digest_of(source).hex()}", [], lambda: _compiled(source))


def _compiled(source: bytes) -> bytes:
    try:
        with warnings.catch_warnings(action="ignore"):
            return summarise(compile(source, "<module>", "exec", dont_inherit=True)).digest
    except (SyntaxError, ValueError):  # it cannot be imported, so it cannot run
        return b""
