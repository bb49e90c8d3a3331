"""Which installed distribution a file belongs to.

`importlib.metadata` takes about half a second to answer that in a full environment. This only
searches the file lists, and parses none unless two distributions claim one file.
"""

from __future__ import annotations

import csv
import functools
import os
import re
from collections import Counter
from typing import NamedTuple

from xxhash import xxh3_128, xxh3_128_digest

_SITE_FOLDERS = ("site-packages", "dist-packages")


class Distribution(NamedTuple):
    name: str
    version: str
    files: bytes | None  # digest of the recorded hashes, if it came from a path or a URL


def owner(root: str, relative: str) -> Distribution | None:
    """The distribution that installed `relative` under the import root `root`.

    None for a file that none did, and for an editable install.
    """
    try:
        folders = _metadata_folders(root, os.stat(root).st_mtime_ns)
    except OSError:
        return None
    top = _top(relative)
    likeliest = sorted(folders, key=lambda name: _distance(_normal(top), _normal(name)))
    paths = (os.path.join(root, folder) for folder in likeliest)
    first = next((path for path in paths if _lists(path, relative)), None)
    if first is None:
        return None
    if not relative.endswith("/"):  # a namespace package's folder is shared by design
        sharing = _sharing(root, tuple(folders), top)
        claimants = [path for path in sharing if _lists(path, relative)]
        if len(claimants) > 1:
            return _contested(tuple(claimants), tuple(map(_stamp, claimants)), top)
    return _describe(first, _stamp(first))


def _top(relative: str) -> str:
    return re.split(r"[/.]", relative)[0]


@functools.lru_cache(maxsize=512)
def _sharing(root: str, folders: tuple[str, ...], top: str) -> list[str]:
    """The distributions whose file lists have anything in a top-level package."""
    paths = [os.path.join(root, folder) for folder in folders]
    return [path for path in paths if _has_line(_file_list(path, _stamp(path)), top)]


def _has_line(listing: bytes, start: str) -> bool:
    line = os.fsencode(start)
    return listing.startswith(line) or b"\n" + line in listing


@functools.lru_cache(maxsize=64)
def _contested(folders: tuple[str, ...], stamps: tuple[int, ...], top: str) -> Distribution | None:
    """Several distributions list a file, as after `pip install --target --upgrade`.

    Nothing says which of them wrote it last. So all count, with the bytes of each file of the
    package that they share.
    """
    described = [found for found in map(_describe, folders, stamps) if found]
    if len(described) < len(folders):  # one is an editable install
        return None
    listed: Counter[str] = Counter()
    for folder, stamp in zip(folders, stamps, strict=True):
        lines = os.fsdecode(_file_list(folder, stamp)).splitlines()
        listed.update({row[0] for row in csv.reader(lines) if row})
    contents = xxh3_128()
    for name in sorted(name for name, count in listed.items() if count > 1):
        if _top(name) == top and not name.endswith(".pyc") and ".dist-info/" not in name:
            contents.update(xxh3_128_digest(_read(os.path.dirname(folders[0]), name)))
    names = " and ".join(sorted({found.name for found in described}))
    versions = " and ".join(sorted(found.version for found in described))
    return Distribution(names, versions, contents.digest())


def _normal(name: str) -> str:
    return name.lower().partition("-")[0].strip("_")


def _distance(top: str, name: str) -> int:
    if name == top:
        return 0
    return 1 if top in name or name in top else 2


@functools.lru_cache(maxsize=64)
def _metadata_folders(root: str, modified: int) -> list[str]:
    # Building a project leaves an .egg-info beside its source, which does not make it a library.
    in_site = os.path.basename(root) in _SITE_FOLDERS
    endings = (".dist-info", ".egg-info") if in_site else (".dist-info",)
    return sorted(name for name in os.listdir(root) if name.endswith(endings))


def _stamp(folder: str) -> int:
    return os.stat(folder).st_ctime_ns


def _read(folder: str, name: str) -> bytes:
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return file.read()
    except OSError:
        return b""


@functools.lru_cache(maxsize=2048)
def _file_list(folder: str, stamp: int) -> bytes:
    return _read(folder, "RECORD")


def _lists(folder: str, relative: str) -> bool:
    if listing := _file_list(folder, _stamp(folder)):
        # A folder's name ends in a slash, and stands for any file in it.
        return _has_line(listing, relative if relative.endswith("/") else relative + ",")
    # Debian and conda often ship no file list.
    top = _top(relative)
    listed = _read(folder, "top_level.txt").split()
    return top.encode() in listed if listed else _normal(os.path.basename(folder)) == _normal(top)


@functools.lru_cache(maxsize=512)
def _describe(folder: str, stamp: int) -> Distribution | None:
    source = _read(folder, "direct_url.json")
    if re.search(rb'"editable":\s*true', source):
        return None
    metadata = (
        _read(folder, "METADATA") or _read(folder, "PKG-INFO") or _read(*os.path.split(folder))
    )
    name, version = (
        re.search(rb"^%s: *(\S+)" % field, metadata, re.MULTILINE)
        for field in (b"Name", b"Version")
    )
    if not name or not version:
        return None
    files = None
    if source:
        # Scripts and metadata hold the paths of the machine; compiled files have no hash.
        volatile = re.compile(rb"\.\./|bin/|[^/]*\.dist-info/|.*\.pyc,")
        lines = _file_list(folder, stamp).splitlines()
        files = xxh3_128_digest(b"\n".join(sorted(x for x in lines if not volatile.match(x))))
    return Distribution(
        re.sub(r"[-_.]+", "-", name[1].decode()).lower(), version[1].decode(), files
    )
