"""What a local store finds on disk. Only names of its own are ever listed."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator

from .layout import FOLDER, GROUP, INDEX_FILE, KEY, VARIANTS_FOLDER, Address

Item = os.DirEntry[str]

_ENTRY = re.compile(rf"/({KEY})\.entry/")
_PART = re.compile(rf"({KEY})\.(entry|data|sent|values)")
# datasets puts its own cache files beside the rows that they come from. They go with those.
_DATA = re.compile(rf"{KEY}\.arrow(\.checked)?|cache-[0-9a-z_]+\.arrow|tmp[0-9a-z_]{{8}}")
_BLOCK = 4096
_IGNORE_ALL = b"# A store of cached results, made by fingerprint.\n*\n"


def listing(folder: str, pattern: str | re.Pattern[str]) -> list[Item]:
    matches = re.compile(pattern).fullmatch
    try:
        with os.scandir(folder) as items:
            return [item for item in items if matches(item.name)]
    except (FileNotFoundError, NotADirectoryError):
        return []


def subfolders(parent: str, pattern: str) -> list[Item]:
    return [item for item in listing(parent, pattern) if item.is_dir(follow_symlinks=False)]


def entry_stems(folder: str) -> list[str]:
    """The keys or variants that have an entry in a folder. There may be thousands."""
    try:
        return _ENTRY.findall("/" + "//".join(os.listdir(folder)) + "/")
    except (FileNotFoundError, NotADirectoryError):
        return []


def by_stem(folder: str) -> dict[str, dict[str, Item]]:
    found: dict[str, dict[str, Item]] = {}
    for item in listing(folder, _PART):
        stem, _, suffix = item.name.partition(".")
        found.setdefault(stem, {})[suffix] = item
    return found


def stems(store: str, group: str | None) -> Iterator[tuple[Address, dict[str, Item]]]:
    """Every address that has something on disk, and those things by suffix."""
    for folder in subfolders(f"{store}/{FOLDER}", group or GROUP):
        for key, items in by_stem(folder.path).items():
            yield Address(folder.name, key), items
    for address in keys_with_variants(store, group):
        for variant, items in by_stem(f"{store}/{address.variants}").items():
            yield address._replace(variant=variant), items


def keys_with_variants(store: str, group: str | None) -> Iterator[Address]:
    for folder in subfolders(f"{store}/{VARIANTS_FOLDER}", group or GROUP):
        for inner in subfolders(folder.path, KEY):
            yield Address(folder.name, inner.name)


def data_files(folder: str) -> list[Item]:
    return [] if os.path.islink(folder) else listing(folder, _DATA)


def disk_size(path: str | Item) -> int:
    """The room that a file takes, or a folder without its files. Nothing if it has gone."""
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return 0
    # Windows counts no blocks, and some file systems count them only once they are written out.
    whole_blocks = -(-status.st_size // _BLOCK) * _BLOCK
    return max(getattr(status, "st_blocks", 0) * 512, whole_blocks)


def size_without_variants(folder: str) -> int:
    """That of a key's folder of variants, with the files that are derived from them."""
    return disk_size(folder) + sum(map(disk_size, listing(folder, INDEX_FILE)))


def discard_if_no_variants(folder: str) -> None:
    with contextlib.suppress(OSError):
        with os.scandir(folder) as items:
            if any(item.name.endswith(".entry") for item in items):
                return
        for item in listing(folder, INDEX_FILE):
            discard(item.path)
        os.rmdir(folder)


def discard(path: str) -> None:
    """What is left, such as a file that is open on Windows, waits for the next sweep."""
    with contextlib.suppress(OSError):
        os.remove(path)


def discard_if_empty(folder: str) -> None:
    with contextlib.suppress(OSError):
        os.rmdir(folder)


def ignore_in_git(folder: str) -> None:
    with contextlib.suppress(OSError), open(f"{folder}/.gitignore", "xb") as file:
        file.write(_IGNORE_ALL)


def is_ignored_in_git(folder: str) -> bool:
    """Whether `ignore_in_git` has been there."""
    with contextlib.suppress(OSError), open(f"{folder}/.gitignore", "rb") as file:
        return file.read(len(_IGNORE_ALL) + 1) == _IGNORE_ALL
    return False
