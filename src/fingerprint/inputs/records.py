"""What is done with a stored record: check it, pass it up, join it with others, and show it."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from xxhash import xxh3_128_hexdigest

from ..explain.result import Change
from ..report import Refusal
from ..rules import index
from ..rules.remote import Address
from ..tables import once
from . import events, places, remote
from .account import changed
from .context import current, live, unwatched, working_directory
from .events import FILE, PATH_KINDS, REMOTE_KINDS, Event, Record
from .measures import A_FILE, MEASURES, measure
from .reporting import send

_MANY_FILES = 16
_CHANGED = {
    events.FILE: "content changed",
    events.DATABASE: "content changed",
    events.TREE: "content changed",
    events.LISTING: "listing changed",
    events.GLOB: "matches changed",
    events.OBJECT: "content changed",
    events.ANSWER: "listing changed",
    events.SIZE: "size changed",
    events.TIME: "modification time changed",
    events.LINK: "target changed",
    events.SOURCE: "code changed",
    events.CODE: "code changed",
    events.VARIABLES: "names changed",
}


def items(record: Record) -> Iterator[tuple[str, str, str, str | None]]:
    for side in ("read", "left"):
        for kind, values in record.get(side, {}).items():
            for name, value in values.items():
                yield side, kind, name, value


def changes(record: Record, waivers: Iterable[str] = (), first: bool = False) -> list[Change]:
    """What is not as recorded. Empty if a hit may be served. With `first`, at most one."""
    if not record:
        return []
    found: list[Change] = []
    with unwatched():
        for change in _Check([record], waivers).changes(record):
            if change not in found[-1:]:
                found.append(change)
            if first:
                break
        index.flush()
    return found


def changed_among(records: Sequence[Record], waivers: Iterable[str] = ()) -> list[bool]:
    """For each record, whether something is not as recorded."""
    with unwatched():
        check = _Check(records, waivers)
        found = [bool(record) and any(True for _ in check.changes(record)) for record in records]
        index.flush()
    return found


class _Check:
    """Looks at each input of some records once, and at all the remote ones together."""

    def __init__(self, records: Sequence[Record], waivers: Iterable[str]) -> None:
        self._records, self._waivers, self._cwd = records, tuple(waivers), working_directory()
        self._local: dict[tuple[str, str], str | None] = {}

    def changes(self, record: Record) -> Iterator[Change]:
        for waiver in record.get("waived", ()):
            if waiver not in self._waivers:
                yield Change(waiver, "removed", "no longer in ignore=")
        old_cwd = record.get("cwd", self._cwd)
        if old_cwd == self._cwd:
            record = {
                side: _less_unchanged_files(record.get(side, {})) for side in ("read", "left")
            }
        for side, kind, recorded, value in items(record):
            if kind not in MEASURES:
                yield Change(recorded, "added", "only a later release can check it")
                continue
            for name in _names_here(kind, recorded, old_cwd, self._cwd):
                if self._is_waived(kind, name):
                    break
                if (now := self._now(kind, name)) != value:
                    yield _change(side, kind, name, value, now)

    def _is_waived(self, kind: str, name: str) -> bool:
        if not self._waivers:
            return False
        place = places.located(kind, name, "" if os.path.isabs(name) else self._cwd)
        return bool(places.waiver_of(kind, place, self._cwd, self._waivers))

    def _now(self, kind: str, name: str) -> str | None:
        if kind in REMOTE_KINDS:
            return self._remote[name]
        if (kind, name) not in self._local:
            self._local[kind, name] = measure(kind, name)
        return self._local[kind, name]

    @once
    def _remote(self) -> dict[str, str | None]:
        return remote.values_now(
            name
            for record in self._records
            for _, kind, name, _ in items(record)
            if kind in REMOTE_KINDS and not self._is_waived(kind, name)
        )


def _names_here(kind: str, name: str, old_cwd: str, cwd: str) -> list[str]:
    """A path below the old working directory may have been made from it, so both places count."""
    if old_cwd != cwd and kind in PATH_KINDS and places.is_below(name, old_cwd):
        return [name, places.cleaned(os.path.relpath(events.unlinked(name), old_cwd))]
    return [name]


def _less_unchanged_files(side: dict[str, Any]) -> dict[str, Any]:
    """Many files are checked at once, with a `stat` for each and one look in the index."""
    files = side.get(FILE, {})
    if len(files) < _MANY_FILES:
        return side
    absent = {}
    if None in files.values():
        absent = {name: None for name, value in files.items() if value is None}
        files = {name: value for name, value in files.items() if value is not None}

    def compare() -> bytes:
        return bytes([all(measure(FILE, name) == value for name, value in files.items())])

    with contextlib.suppress(OSError):  # one has gone
        if index.remembered(" ".join(files.values()), list(files), compare) == bytes([True]):
            return side | {FILE: absent}
    return side


def _change(side: str, kind: str, name: str, old: str | None, new: str | None) -> Change:
    if kind in REMOTE_KINDS and new == remote.UNREACHABLE:
        sort, message = "value", "cannot be reached"
    elif kind == events.SETTING or None not in (old, new):
        message = _CHANGED.get(kind, "changed")
        if kind in (events.CODE, events.SOURCE):
            sort = "code"
        elif kind in _CHANGED:
            sort = "content"
        else:
            sort = "value"
    elif new is None:
        sort = "removed"
        message = "no longer set" if kind == events.VARIABLE else "is gone"
    else:
        sort = "added"
        message = "now set" if kind == events.VARIABLE else "now exists"
    if side == "left":
        message += " (an output)"
    return Change(shown(kind, name), sort, message)


def shown(kind: str, name: str) -> str:
    if kind == events.VARIABLE:
        return f"${name}"
    if kind == events.UNNAMED:
        return f"a file in {os.path.dirname(name) or '.'} that a command names"
    if kind in REMOTE_KINDS:
        return Address.of(name).url
    if kind == events.VARIABLES:
        return "the environment"
    return "the working directory" if kind == events.DIRECTORY else name


def listing(record: Record) -> list[str]:
    """A line for each input and output."""
    lines = []
    for side, kind, name, value in items(record):
        verb = "read" if side == "read" else "wrote"
        if value is None and kind != events.SETTING:
            note = "unset" if kind == events.VARIABLE else "absent"
        elif kind == events.PRESENCE:
            note = "exists"
        elif kind == events.ANSWER:
            note = "exists" if value == "yes" else "listing"
        else:
            note = "" if kind in (FILE, events.OBJECT, events.VARIABLE, events.DIRECTORY) else kind
        line = f"{verb} {shown(kind, name)}"
        lines.append(f"{line} ({note})" if note else line)
    return sorted(lines) + [f"ignored {waiver}" for waiver in record.get("waived", ())]


def identity(record: Record) -> str:
    """What tells the variants under one key apart."""
    return xxh3_128_hexdigest(json.dumps(record, sort_keys=True).encode()) if record else ""


def pass_up(record: Record) -> None:
    """On a hit, tell the calls around what the call would have read and written."""
    if not record or not live or not (listeners := current()):
        return
    with unwatched():
        cwd = working_directory()
        old_cwd = record.get("cwd", cwd)
        for side, kind, recorded, value in items(record):
            for name in _names_here(kind, recorded, old_cwd, cwd):
                base = cwd if kind in PATH_KINDS and not os.path.isabs(name) else ""
                if side == "read":
                    send(listeners, Event(events.PASSED, kind, name, value, base))
                elif kind not in PATH_KINDS:
                    send(listeners, Event(events.MADE, kind, name, value))
                elif kind in (FILE, events.TREE, events.DATABASE):
                    send(listeners, Event(events.MADE, kind, name, None, base))
                else:
                    send(listeners, Event(events.UPDATED, kind, name, A_FILE, base))


def merged(records: Iterable[Record]) -> Record:
    """The record of work that was done in these parts, in this order."""
    whole: Record = {}
    for record in records:
        add_to(whole, record)
    return whole


def add_to(whole: Record, record: Record) -> None:
    for side, kind, name, value in items(record):
        values = whole.setdefault(side, {}).setdefault(kind, {})
        if side == "left":
            values[name] = value
            continue
        first = values.setdefault(name, value)
        if first != value:
            if kind in (FILE, events.DATABASE) and None not in (first, value):
                raise Refusal(changed(name))
            whole.setdefault("left", {}).setdefault(kind, {})[name] = value
    if "cwd" in record:
        whole.setdefault("cwd", record["cwd"])
    if "waived" in record:
        whole["waived"] = sorted({*whole.get("waived", ()), *record["waived"]})
