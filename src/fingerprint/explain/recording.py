"""Recordings of the keys that a program asks for, and the comparison of two of them.

A recording is a folder with one file for each process and one snapshot on each line.
"""

from __future__ import annotations

import itertools
import os
import secrets
import sys
import threading
import warnings
from collections import Counter, defaultdict
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

from ..hashing import kinds
from ..hashing.graph import Graph
from .diff import diff
from .result import Change, Diff
from .snapshot import LARGEST_FILE, Snapshot, SnapshotError, dumps, from_document, from_graph, parse

_SUFFIX = ".fingerprint.jsonl"
# For each process.
_MOST_PER_SITE = 100
_MOST_KEYS = 1000
_MOST_BYTES = 32 << 20
_PACKAGE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")
# How many later calls from the same place are tried as a call's counterpart.
_CANDIDATES = 20


class _Recorder:
    def __init__(self, folder: str) -> None:
        self.path = os.path.join(folder, f"{os.getpid()}-{secrets.token_hex(4)}{_SUFFIX}")
        self.lock = threading.Lock()
        self.keys: set[str] = set()
        self.sites: Counter[tuple[str, int]] = Counter()
        self.size = 0

    def add(self, graph: Graph) -> None:
        site, key = _call_site(), graph.key
        with self.lock:
            full = len(self.keys) >= _MOST_KEYS or self.size >= _MOST_BYTES
            if full or key in self.keys or self.sites[site] >= _MOST_PER_SITE:
                return
            self.keys.add(key)
            self.sites[site] += 1
            last = self.sites[site] == _MOST_PER_SITE or len(self.keys) == _MOST_KEYS
            line = dumps(from_graph(graph), site=site[0], last=last) + b"\n"
            self.size += len(line)
            try:
                os.makedirs(os.path.dirname(self.path), exist_ok=True)
                with open(self.path, "ab") as file:
                    file.write(line)
            except OSError as error:
                self.size = _MOST_BYTES
                warnings.warn(f"cannot record keys: {error}", RuntimeWarning, stacklevel=4)


_recorders: dict[tuple[int, str], _Recorder] = {}


def add_to_recording(folder: str, graph: Graph) -> None:
    owner = os.getpid(), folder
    if owner not in _recorders:
        _recorders.setdefault(owner, _Recorder(folder))  # another thread may have been first
    _recorders[owner].add(graph)


def _call_site() -> tuple[str, int]:
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    code = frame.f_code
    return f"{os.path.basename(code.co_filename)}:{code.co_name}", frame.f_lineno


class Sighting(NamedTuple):
    site: str
    snapshot: Snapshot


class Recording(NamedTuple):
    calls: list[Sighting]
    complete: bool = True


def load_recording(folder: str) -> Recording:
    files = sorted(Path(folder).glob(f"*{_SUFFIX}"), key=lambda file: file.stat().st_mtime_ns)
    if not files:
        raise SnapshotError(f"{folder}: not a recording: the folder holds no recorded keys")
    calls: dict[str, Sighting] = {}
    complete = True
    for file in files:
        if file.stat().st_size > _MOST_BYTES + LARGEST_FILE:
            raise SnapshotError(f"{file}: larger than any recording")
        complete &= file.stat().st_size < _MOST_BYTES
        for line in file.read_bytes().splitlines(keepends=True):
            if not line.endswith((b"\n", b"]}")):  # the process was killed as it wrote
                complete = False
            elif line.strip():
                document = parse(line, str(file))
                saved = from_document(document, str(file))
                calls.setdefault(saved.key, Sighting(str(document.get("site", "")), saved))
                complete &= not document.get("last")
    return Recording(list(calls.values()), complete)


def is_recording(path: str) -> bool:
    return os.path.isdir(path) and any(Path(path).glob(f"*{_SUFFIX}"))


class RunDiff(NamedTuple):
    same: int
    moved: list[Diff]
    only_old: list[Snapshot]
    only_new: list[Snapshot]


def compare_runs(old: Recording, new: Recording) -> RunDiff:
    """Pair equal keys, then the nearest of those with the same arguments, name or place."""
    common = {c.snapshot.key for c in old.calls} & {c.snapshot.key for c in new.calls}
    left = [call for call in old.calls if call.snapshot.key not in common]
    right = [call for call in new.calls if call.snapshot.key not in common]
    moved: list[Diff] = []
    for likeness in (_arguments, _name_and_site, _name, _site):
        groups: defaultdict[Hashable, tuple[list[Sighting], list[Sighting]]]
        groups = defaultdict(lambda: ([], []))
        for side, calls in enumerate((left, right)):
            for call in calls:
                groups[likeness(call)][side].append(call)
        left, right = [], []
        for before, after in groups.values():
            if likeness is not _site or len(before) == len(after) == 1:
                moved += _pair_off(before, after)
            left += before
            right += after
    return RunDiff(len(common), moved, [c.snapshot for c in left], [c.snapshot for c in right])


def _arguments(call: Sighting) -> Hashable:
    nodes = call.snapshot._nodes
    if nodes[0].kind != kinds.CALL:
        return call.snapshot.key
    parts = (nodes[part] if isinstance(part, int) else part for part in nodes[0].parts[1:])
    return call.snapshot.name, *(part.digest for part in parts)


def _name_and_site(call: Sighting) -> Hashable:
    return call.snapshot.name, call.site


def _name(call: Sighting) -> Hashable:
    return call.snapshot.name


def _site(call: Sighting) -> Hashable:
    return call.site


def _pair_off(before: list[Sighting], after: list[Sighting]) -> list[Diff]:
    """Take the closest pairs out of both lists."""
    found: list[Diff] = []
    while before and after:
        window = itertools.product(before[:_CANDIDATES], after[:_CANDIDATES])
        diffs = sorted(((diff(a.snapshot, b.snapshot), a, b) for a, b in window), key=_closeness)
        # A poorer pair in this window may have its counterpart in a later one.
        closest = _closeness(diffs[0]) if max(len(before), len(after)) > _CANDIDATES else None
        for result, a, b in diffs:
            if a in before and b in after and closest in (None, distance(result)):
                found.append(result)
                before.remove(a)
                after.remove(b)
    return found


def _closeness(candidate: tuple[Diff, Sighting, Sighting]) -> int:
    return distance(candidate[0])


def distance(result: Diff) -> int:
    """How unlike two things are. One that was replaced outright is far from the other."""
    return sum(10 if _wholesale(change, result.name) else 1 for change in result)


def _wholesale(change: Change, root: str) -> bool:
    return change.kind == "type" and change.path == root
