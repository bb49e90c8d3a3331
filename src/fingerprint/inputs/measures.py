"""The value of each kind of input, as it is now. None means that there is no such thing."""

from __future__ import annotations

import fnmatch
import functools
import glob
import os
import pkgutil
import stat
from collections.abc import Callable, Iterable, Iterator

from xxhash import xxh3_128_hexdigest

from ..hashing.graph import build
from ..origins.libraries import locate
from ..rules import index
from ..rules.code.sources import _digest as source_digest
from ..rules.databases import sqlite_digest
from ..rules.files import digest_with_status, root_of
from . import events, places, remote, settings
from .context import is_folder, lstat, readlink, status_of, working_directory

# The values that are words, and not digests.
A_FILE, A_FOLDER, SPECIAL, UNREADABLE = "file", "folder", "special", "unreadable"


def measure(kind: str, name: str) -> str | None:
    try:
        return MEASURES[kind](name)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return UNREADABLE


def digest(value: object) -> str:
    return xxh3_128_hexdigest(ascii(value).encode())


def presence_of(status: os.stat_result | None) -> str | None:
    if status is None:
        return None
    if stat.S_ISREG(status.st_mode):
        return A_FILE
    return A_FOLDER if stat.S_ISDIR(status.st_mode) else SPECIAL


def content_of(path: str, status: os.stat_result | None) -> str | None:
    if status is None or not stat.S_ISREG(status.st_mode):
        return presence_of(status)
    try:
        return digest_with_status(path, status, remember=True, later=True).hex()
    except OSError:
        return UNREADABLE


def _content(path: str) -> str | None:
    return content_of(path, status_of(path))


def _database(path: str) -> str | None:
    if not os.path.isfile(path):
        return presence_of(status_of(path))
    path = os.path.realpath(path)  # the WAL lies beside the real file
    files = [path, f"{path}-wal"] if os.path.exists(f"{path}-wal") else [path]
    return index.remembered("sqlite", files, lambda: sqlite_digest(path)).hex()


def entries_below(folder: str) -> Iterator[os.DirEntry[str]]:
    """Files and folders at any depth, through links, but not round a loop of them."""
    todo = [(folder, frozenset[str]())]
    while todo:
        folder, above = todo.pop()
        if (real := os.path.realpath(folder)) in above:
            continue
        try:
            with os.scandir(folder) as found:
                entries = [entry for entry in found if not places.is_volatile(entry.path)]
        except OSError:  # a glob passes over these too
            continue
        yield from entries
        todo += [(entry.path, above | {real}) for entry in entries if entry.is_dir()]


def _tree(folder: str) -> str | None:
    if not os.path.isdir(folder):
        return _content(folder)
    start = len(os.path.join(folder, ""))
    return digest(
        sorted((places.slashed(e.path[start:]), _content(e.path)) for e in entries_below(folder))
    )


def _listing(folder: str) -> str:
    with os.scandir(folder) as entries:
        names = [f"{entry.name}/" if entry.is_dir() else entry.name for entry in entries]
    return digest(sorted(names))


def matches(pattern: str) -> Iterable[str]:
    """At least the paths that a glob names, whichever function is given it."""
    if "**" not in pattern:
        found = glob.glob(pattern, include_hidden=True)
        return [places.slashed(path) for path in found if not places.is_volatile("/" + path)]
    start, last = os.path.dirname(pattern.partition("**")[0]), os.path.basename(pattern)
    return [
        places.slashed(entry.path if start else entry.path[len("./") :])
        for root in glob.glob(start or ".", include_hidden=True)
        for entry in entries_below(root)
        if fnmatch.fnmatch(entry.name, last)
    ]


def _glob(pattern: str) -> str:
    """By the parts that the wildcards stand for, which do not change if the folder moves."""
    root = root_of(pattern.replace("[[]", "_"))
    depth = root.rstrip("/").count("/") + 1 if root else 0
    return digest(sorted(path.split("/")[depth:] for path in matches(pattern)))


def concealed(path: str, cwd: str) -> str:
    """The name of the `UNNAMED` input that changes before this absent file can appear."""
    folder, name = os.path.split(path)
    while folder != path and not is_folder(os.path.join(cwd, folder)):
        path, (folder, name) = folder, os.path.split(folder)
    return places.cleaned(os.path.join(folder, digest(name)))


def _unnamed(path: str) -> str | None:
    folder, wanted = os.path.split(path)
    status = os.stat(folder or ".")
    digests = _digests_in if index.until_next_tick(status.st_mtime_ns) > 0 else _kept_digests_in
    return A_FILE if wanted in digests(folder or ".", index.file_signature(status)) else None


def _digests_in(folder: str, signature: index.Signature) -> frozenset[str]:
    return frozenset(map(digest, os.listdir(folder)))


_kept_digests_in = functools.lru_cache(maxsize=8)(_digests_in)


def _link(path: str) -> str | None:
    return digest(readlink(path)) if stat.S_ISLNK(lstat(path).st_mode) else None


def _source(path: str) -> str:
    with open(path, "rb") as file:
        return source_digest(file.read()).hex()


def _variable(name: str) -> str | None:
    value = os.environ.get(name)
    return None if value is None else digest((name, value))


def _variables(name: str) -> str:
    """`name` is `*`, and then the patterns of the names that are left out."""
    left_out = ["FINGERPRINT_*", *name.split()[1:]]
    return digest(
        sorted(n for n in os.environ if not any(fnmatch.fnmatchcase(n, p) for p in left_out))
    )


def _code(name: str) -> str | None:
    try:
        if not locate(name.replace(":", ".").partition(".")[0])[0]:
            return None
        found = pkgutil.resolve_name(name)
    except (Exception, SystemExit):  # the call meets the same error
        return None
    return build(found, ordered=True, lenient=True).key


def _remote(name: str) -> str | None:
    return remote.values_now([name])[name]


MEASURES: dict[str, Callable[[str], str | None]] = {
    events.FILE: _content,
    events.DATABASE: _database,
    events.TREE: _tree,
    events.LISTING: _listing,
    events.GLOB: _glob,
    events.PRESENCE: lambda path: presence_of(status_of(path)),
    events.UNNAMED: _unnamed,
    events.LINK: _link,
    events.SIZE: lambda path: digest(os.stat(path).st_size),
    events.TIME: lambda path: digest(os.stat(path).st_mtime_ns),
    events.SOURCE: _source,
    events.VARIABLE: _variable,
    events.VARIABLES: _variables,
    events.DIRECTORY: lambda _: digest(working_directory()),
    events.SETTING: lambda name: setting_value(settings.current(name)),
    events.CODE: _code,
    events.OBJECT: _remote,
    events.ANSWER: _remote,
}


def setting_value(setting: object) -> str | None:
    return None if setting is None else digest(setting)
