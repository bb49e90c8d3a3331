"""Which installed distribution a file belongs to.

`importlib.metadata` takes about half a second to answer that in a full environment. This reads
the likeliest distribution's file list first, and usually no other.
"""

from __future__ import annotations

import functools
import os
import re
from typing import NamedTuple

from xxhash import xxh3_128_digest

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
    top = _normal(re.split(r"[/.]", relative)[0])
    for folder in sorted(folders, key=lambda name: _distance(top, _normal(name))):
        path = os.path.join(root, folder)
        if _lists(path, relative):
            return _describe(path, _stamp(path))
    return None


def _normal(name: str) -> str:
    return name.lower().partition("-")[0].strip("_")


def _distance(top: str, name: str) -> int:
    return 0 if name == top else 1 if top in name or name in top else 2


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


@functools.lru_cache(maxsize=512)
def _file_list(folder: str, stamp: int) -> bytes:
    return _read(folder, "RECORD")


def _lists(folder: str, relative: str) -> bool:
    if listing := _file_list(folder, _stamp(folder)):
        # A folder's name ends in a slash, and stands for any file in it.
        line = os.fsencode(relative if relative.endswith("/") else relative + ",")
        return listing.startswith(line) or b"\n" + line in listing
    # Debian and conda often ship no file list.
    top = re.split(r"[/.]", relative)[0]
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
