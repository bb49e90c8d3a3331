"""Hashes a target in fresh interpreters, and names what moves between them."""

from __future__ import annotations

import dataclasses
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from .explain.diff import diff
from .explain.result import Change, Diff
from .explain.snapshot import Snapshot
from .hasher import RECORD
from .targets import TargetError

RUNS = 4

_LEAVE_OUT = "keep it out of what the code reads, or leave it out with ignore= or __fingerprint__"
_CAUSES = (
    (r"0x[0-9a-f]{6,}|^\d{14,15}$", f"it looks like a memory address; {_LEAVE_OUT}"),
    (r"^[12]\d{9}(\.\d+|\d{3,9})?$|\d\d:\d\d:\d\d", f"it looks like a time; {_LEAVE_OUT}"),
    (r"/tmp|Temp", f"it looks like a temporary path; use File() for its content, or {_LEAVE_OUT}"),
)


class Report(NamedTuple):
    keys: list[str]
    diff: Diff

    def fixes(self) -> list[tuple[str, str]]:
        return [(change.path, likely_fix(change)) for change in self.diff]


def check(target: str, runs: int = RUNS, search_path: list[str] | None = None) -> Report:
    """Each run has another hash seed."""
    environment = {name: value for name, value in os.environ.items() if name != RECORD}
    if search_path:
        environment["PYTHONPATH"] = os.pathsep.join(search_path)

    def take(seed: int) -> Snapshot:
        with tempfile.TemporaryDirectory() as folder:
            file = os.path.join(folder, "snapshot.json")
            command = [sys.executable, "-m", "fingerprint", "snapshot", "--values", "-o", file]
            done = subprocess.run(
                [*command, "--", target],
                env=environment | {"PYTHONHASHSEED": str(seed), "PYTHONIOENCODING": "utf-8"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
            if done.returncode or not os.path.exists(file):
                lines = done.stderr.splitlines() or [f"{target}: it ended the interpreter"]
                raise TargetError(lines[-1].removeprefix("fingerprint: "))
            return Snapshot.load(file)

    with ThreadPoolExecutor(2) as pool:
        first, *others = pool.map(take, range(1, runs + 1))
    diffs = [diff(first, other) for other in others]
    changes: dict[str, Change] = {}
    for change in (change for result in diffs for change in result):
        changes.setdefault(change.path, change)
    merged = dataclasses.replace(max(diffs, key=len), changes=tuple(changes.values()))
    return Report([first.key, *(other.key for other in others)], merged)


def likely_fix(change: Change) -> str:
    if change.kind == "order" or _shuffled(change.old, change.new):
        return "its order probably comes from a set; build it with sorted()"
    if change.kind == "code":
        return "its code is generated anew in each run; generate it from sorted or fixed input"
    for pattern, advice in _CAUSES:
        if re.search(pattern, change.new or ""):
            return advice
    return (
        "if it is built from a set, use sorted(); if it is random, seed it; "
        f"if it comes from hash(), use hash_object(); else {_LEAVE_OUT}"
    )


def _shuffled(old: str | None, new: str | None) -> bool:
    if old is None or new is None:
        return False
    before, after = re.findall(r"\w+", old), re.findall(r"\w+", new)
    return len(before) > 1 and (sorted(before) == sorted(after) or ("|" in old and "…" in old))
