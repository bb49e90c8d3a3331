"""Finds a function's entries by digests of their parts, at a cost that does not grow with them.

A line for each entry goes into one short file. When that is full, its older lines move to one of
256 others, by the digest of the call's arguments. A lost line only costs a worse explanation.
"""

from __future__ import annotations

import collections
import contextlib
import os
import re
from collections.abc import Collection, Sequence

from . import folders, tallies
from .layout import Address

NAMES = r"recent(\.[0-9a-f]{2})?"
_FULL = 1 << 17
_LARGEST_RELEASED = 16 << 20  # release 0.2 lets the one file grow
_PER_CLUE = 8


def add(path: str, line: bytes) -> None:
    if tallies.append(path, line) < _FULL:
        return
    lines = _last_lines(path, _LARGEST_RELEASED).splitlines(keepends=True)
    staying = _last_lines(path, _FULL // 4)
    with open(path, "wb") as file:
        file.write(staying)
    moving = collections.defaultdict(list)
    for old in lines[: len(lines) - staying.count(b"\n")]:
        moving[_archive(path, old.partition(b" ")[2].decode("ascii", "replace"))].append(old)
    for archive, moved in moving.items():
        tallies.append(archive, b"".join(moved))


def find(path: str, group: str, clues: Sequence[str]) -> list[Address]:
    """For each clue, the last entries that have it. The first clue stands for the arguments."""
    lines = _last_lines(path, _FULL)
    if clues:
        lines = _last_lines(_archive(path, clues[0]), _FULL // 2) + lines
    found = []
    for clue in [*clues, ""]:  # every line has the last one
        end = len(lines)
        for _ in range(_PER_CLUE):
            place = lines.rfind(f" {clue}".encode(), 0, end)
            if place < 0:
                break
            end = lines.rfind(b"\n", 0, place) + 1
            found.append(Address.named(group, lines[end : lines.index(b" ", end)]))
    return [address for address in dict.fromkeys(found) if address]


def sweep(folder: folders.Item, alive: Collection[Address]) -> None:
    """Drop the lines of a group's entries that have gone."""
    for item in folders.listing(folder.path, NAMES):
        with contextlib.suppress(OSError):
            with open(item.path, "r+b") as file:
                lines = {Address.named(folder.name, line.partition(b" ")[0]): line for line in file}
                kept = b"".join(line for address, line in lines.items() if address in alive)
                if len(kept) < file.tell():
                    file.seek(0)
                    file.write(kept)
                    file.truncate()
            if not kept:
                os.remove(item.path)


def _archive(path: str, clue: str) -> str:
    return f"{path}.{clue[:2]}" if re.match("[0-9a-f]{2}", clue) else f"{path}.00"


def _last_lines(path: str, most: int) -> bytes:
    try:
        with open(path, "rb") as file:
            start = file.seek(max(0, os.fstat(file.fileno()).st_size - most))
            data = file.read()
    except OSError:
        return b""
    return data.partition(b"\n")[2] if start else data
