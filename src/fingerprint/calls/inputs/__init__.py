"""What a call reads and writes outside its key: watched on a miss, and checked before a hit."""

from __future__ import annotations

import contextlib
import contextvars
import json
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from xxhash import xxh3_128_hexdigest

from ...explain.result import Change
from ...report import Unstorable
from ...rules.files import file_digest

Record = dict[str, Any]

_current: contextvars.ContextVar[tuple[Watch, ...]] = contextvars.ContextVar("watches", default=())
_hooked: list[bool] = []


class Watch:
    def __init__(self) -> None:
        self.wrote_key_file = False
        self.files: dict[str, str | None] = {}
        self.whole: dict[str, str | None] = {}

    def record(self) -> Record:
        files = self.whole | self.files
        return {"read": {"file": files}} if files else {}

    def cut(self) -> Record:
        files, self.files = self.files, {}
        self.whole |= files
        return {"read": {"file": files}} if files else {}


def _digest(path: str) -> str | None:
    with unwatched():
        return file_digest(path, True).hex() if os.path.isfile(path) else None


def _hook(event: str, args: tuple[Any, ...]) -> None:
    if event == "open" and _current.get() and args[1] == "r" and type(args[0]) is not int:
        path = os.fsdecode(args[0])
        if not path.startswith((sys.prefix, sys.base_prefix, "/proc", "/sys", "/dev")):
            pass_up({"read": {"file": {path: _digest(path)}}})


@contextlib.contextmanager
def watching(call: Any) -> Iterator[Watch]:
    if not _hooked:
        _hooked.append(True)
        sys.addaudithook(_hook)
    watch = Watch()
    token = _current.set((*_current.get(), watch))
    try:
        yield watch
    finally:
        _current.reset(token)


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    token = _current.set(())
    try:
        yield
    finally:
        _current.reset(token)


def pass_up(record: Record) -> None:
    for watch in _current.get() if record else ():
        watch.files = record["read"]["file"] | watch.files


def merged(records: Iterable[Record], name: str) -> Record:
    files: dict[str, str | None] = {}
    for record in filter(None, records):
        for path, digest in record["read"]["file"].items():
            if files.setdefault(path, digest) != digest:
                raise Unstorable(f"not storing the result of {name}: {path} changed while it ran")
    return {"read": {"file": files}} if files else {}


def changes(record: Record, waivers: Iterable[str] = (), first: bool = False) -> list[Change]:
    files = record["read"]["file"] if record else {}
    changed = [path for path, digest in files.items() if _digest(path) != digest]
    return [Change(path, "content", "content changed") for path in changed]


def identity(record: Record) -> str:
    return xxh3_128_hexdigest(json.dumps(record, sort_keys=True).encode()) if record else ""


def listing(record: Record) -> list[str]:
    return [f"read {path}" for path in record["read"]["file"]] if record else []
