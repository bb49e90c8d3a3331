"""Files and folders by content, and paths by name."""

from __future__ import annotations

import glob
import io
import os
import pathlib
import stat
from collections.abc import Callable, Iterator
from typing import Any

from ..hashing import kinds
from ..hashing.errors import MissingFileError, UnhashableError
from ..hashing.node import Node, labelled
from ..hashing.registry import rule
from ..hashing.stream import BLOCK, Stream, digest_of
from ..hashing.walk import Scope
from ..origins.libraries import library_of_class
from . import index, remote
from .databases import opened
from .index import file_signature, settled
from .instances import described
from .reading import instance_dict, state_of

# The hidden part of a `Path`. Cached calls reveal it.
CONTENT = "file content"

_READ = 16 * BLOCK

# Told of a `File` that is made or used, and of a `Path` whose content goes into a key.
listeners: list[Callable[[str, type], None]] = []


def _announce(path: str, cls: type) -> str:
    for listener in listeners:
        listener(path, cls)
    return path


class File(os.PathLike[str]):
    """A file, folder or glob, keyed by content.

    In a folder or a glob, the files' names count too. Its own location and modification time do
    not. The files are read when a key is made. Objects behind a URL count by their URLs and
    their ETags or versions.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = _announce(os.fsdecode(path), File)

    def __fspath__(self) -> str:
        return _announce(self._path, File)

    def __str__(self) -> str:
        return _announce(self._path, File)

    def __repr__(self) -> str:
        path = remote.shown(self._path) if remote.is_url(self._path) else self._path
        return f"File({path!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and self._path == other._path

    def __hash__(self) -> int:
        return hash(self._path)


@rule(File)
def file(given: File, scope: Scope) -> Node:
    node = _read(os.fspath(given), CONTENT in scope.revealed)
    if type(given) is File:
        return node
    subclass = described(given, {k: v for k, v in state_of(given).items() if k != "_path"})
    subclass.add("", node)
    return subclass


def _read(path: str, remember: bool) -> Node:
    if remote.is_url(path):
        return _read_remote(path)
    if os.path.isdir(path):
        start = len(os.path.join(path, ""))
        names = {name[start:].replace(os.sep, "/"): name for name in files_below(path)}
    elif os.path.exists(path):
        node, log = _content(path, remember), f"{path}-wal"
        if os.path.isfile(log) and os.path.getsize(log):  # SQLite's last commits are only there
            return labelled(kinds.FOLDER, {"": node, "-wal": _content(log, remember)})
        return node
    else:
        root, found = _matches(path)
        names = {pathlib.PurePath(os.path.relpath(name, root)).as_posix(): name for name in found}
    parts = {name: _content(names[name], remember) for name in sorted(names)}
    return labelled(kinds.FOLDER, parts, keyed=True, public=frozenset(parts), file=path)


def _read_remote(url: str) -> Node:
    """A server's versions need not be digests, so the URLs count too."""
    shown = remote.shown(url)
    try:
        objects = remote.contents(remote.Address(url, {})).objects
    except FileNotFoundError:
        objects = {}
    except remote.Unreachable as error:
        raise UnhashableError(str(error)) from None
    if not objects:
        raise MissingFileError(f"no file matches {shown!r}")
    parts = {}
    for name, info in objects.items():
        if (version := remote.version_of(info)) is None:
            raise UnhashableError(f"{remote.shown(name)} has no ETag or version by which to key it")
        data = digest_of(ascii((name, version)).encode())
        parts[remote.shown(name)] = Node(kinds.FILE, data=data)
    return labelled(kinds.FOLDER, parts, keyed=True, public=frozenset(parts), file=shown)


def _matches(pattern: str) -> tuple[str, list[str]]:
    """The folder above a glob's first wildcard, and the files that the glob names."""
    found = [
        name
        for match in glob.iglob(pattern, recursive=True)
        for name in (files_below(match) if os.path.isdir(match) else [match])
    ]
    if not found:
        raise MissingFileError(f"no file matches {pattern!r}")
    return root_of(pattern) or os.curdir, found


def root_of(pattern: str) -> str:
    """The part of a glob above its first wildcard."""
    while glob.escape(pattern) != pattern:
        pattern = os.path.dirname(pattern)
    return pattern


def files_below(folder: str) -> Iterator[str]:
    """The files in a folder, through links, but not round a loop of them."""
    todo = [(folder, frozenset[str]())]
    while todo:
        folder, above = todo.pop()
        if (real := os.path.realpath(folder)) not in above:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_dir():
                        todo.append((entry.path, above | {real}))
                    else:
                        yield entry.path


def file_digest(path: str | os.PathLike[str], remember: bool = False) -> bytes:
    """The digest of a file's bytes. With `remember`, an unchanged file is read only once."""
    return digest_with_status(path, index.status_of(path), remember)


def digest_with_status(
    path: str | os.PathLike[str], status: os.stat_result, remember: bool, later: bool = False
) -> bytes:
    """`status` is from `index.status_of`, and `later` is as for `index.keep`."""
    if not stat.S_ISREG(status.st_mode):
        raise UnhashableError(f"{os.fspath(path)!r} is not a regular file")
    key = index.key_of(CONTENT, (status,))
    if remember and (known := index.recall(key)):
        return known
    # To read a small file again is quicker than to wait for the clock.
    remember = remember and settled(status, wait=status.st_size >= BLOCK)
    with opened(path, status) as source:
        if status.st_size < BLOCK:
            content = source.readall()
            digest, size = digest_of(content), len(content)
        else:
            digest, size = _streamed(source, status.st_size)
        unchanged = file_signature(os.fstat(source.fileno())) == file_signature(status)
    # A file of /proc or /sys changes under one signature, and gives a false size.
    if remember and unchanged and size == status.st_size:
        index.keep(key, digest, later and size < BLOCK)
    return digest


def _streamed(source: io.FileIO, expected: int) -> tuple[bytes, int]:
    stream, buffer, size = Stream(), memoryview(bytearray(min(_READ, expected + 4096))), 0
    while count := source.readinto(buffer):
        stream.write(buffer[:count])
        size += count
    return stream.digest(), size


def _content(path: str | os.PathLike[str], remember: bool) -> Node:
    return Node(kinds.FILE, data=file_digest(path, remember), file=os.fspath(path))


def _content_if_file(path: pathlib.Path) -> Node | None:
    _announce(os.fspath(path), pathlib.Path)
    return _content(path, True) if os.path.isfile(path) else None


@rule(pathlib.PurePath)
def path(value: pathlib.PurePath, scope: Scope) -> Node:
    real = isinstance(value, pathlib.Path)
    hides: dict[str, Any] = {CONTENT: _content_if_file} if real else {}
    cls = type(value)
    library = library_of_class(cls)
    if library and library.standard:
        return labelled(
            kinds.PATH, {"": str(value)}, data=cls.__name__, name=cls.__name__, hides=hides
        )
    # pathlib's own slots are caches that fill on use.
    return described(value, {**instance_dict(value), "path": str(value)}, hides=hides)
