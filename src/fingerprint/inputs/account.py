"""From the events of a call to its record, as the call ends.

A record has what the call `read`, as it found it, and what it `left`. A hit needs both to hold.
So a call that found a file absent and then made it is never a hit: run again, it would find it.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Iterator

from ..report import Refusal
from ..rules.index import file_signature
from ..rules.remote import Address, is_url
from . import events as words
from . import places, remote
from .context import status_of
from .events import (
    DATABASE,
    FILE,
    GLOB,
    LISTING,
    PATH_KINDS,
    PRESENCE,
    REMOTE_KINDS,
    TREE,
    Event,
    Record,
)
from .measures import A_FILE, A_FOLDER, SPECIAL, concealed, measure, presence_of


def pattern_for(path: str) -> str:
    """As `ignore=` takes it."""
    return places.escaped(path if _is_anchored(path) else f"./{path}")


def unsure(cause: str, path: str) -> Refusal:
    """No record can say what the call depended on."""
    fix = f"if the result does not depend on it, add ignore=[{pattern_for(path)!r}]"
    return Refusal(cause, fix)


def _is_anchored(path: str) -> bool:
    return path.startswith("$") or os.path.isabs(path) or is_url(path)


_UNCHECKABLE = {
    remote.UNREACHABLE: "{} could not be reached",
    remote.UNVERSIONED: "{} has no ETag or version by which to check it",
    remote.SECRET: "the URL of {} may hold a credential, so it cannot be recorded",
}


class Account:
    def __init__(
        self, events: Iterable[Event], cwd: str, logs: set[str], scratch: set[str]
    ) -> None:
        """`logs` are the places that it appended to, and `scratch` libraries' temporary ones."""
        self.cwd = cwd
        self.readings: list[Event] = []
        self.hints: list[Event] = []
        self.writes: list[Event] = []
        self.first_write: dict[str, Event] = {}  # by place, as are these:
        self.made: set[str] = set()
        self.removed: set[str] = set()
        self.appended = logs
        self.expected: set[str] = set()
        self.scratch = scratch
        self.gone: set[str] = set()  # made and removed again
        self.databases: set[str] = set()
        self.named: dict[str, tuple[int, ...] | None] = {}  # with the signature at that time
        self.failed: set[tuple[str, str]] = set()  # remote readings, which a retry may make good
        self.read: dict[str, dict[str, str | None]] = {}
        self.left: dict[str, dict[str, str | None]] = {}
        for event in events:
            if event.how in words.WRITES:
                self._wrote(event, event.place)
            elif event.how == words.HINTED:
                self.hints.append(event)
            elif not self._is_own(event):
                self.readings.append(event)
                if event.kind == DATABASE:
                    self.databases.add(event.place)
                elif event.kind == FILE and event.how == words.NAMED:
                    self.named.setdefault(event.place, event.signature)

    def _wrote(self, event: Event, place: str) -> None:
        self.writes.append(event)
        if event.how == words.EXPECTED:
            self.expected.add(place)
            return
        self.first_write.setdefault(place, event)
        if event.how == words.REMOVED:
            self.removed.add(place)
        elif event.how == words.MADE or (event.how == words.TOUCHED and event.value is None):
            self.made.add(place)

    def _is_temporary(self, place: str) -> bool:
        return is_in(place, self.scratch) or is_in(place, self.gone)

    def _is_own(self, event: Event) -> bool:
        """Whether the call has itself brought about what it finds."""
        if event.kind in (LISTING, GLOB):
            return False
        place = event.place
        return place in self.made or is_in(place, self.removed)

    def wrote(self, place: str) -> bool:
        """Whether the call wrote there, or gave the path to code that has then changed the file."""
        if place in self.first_write or place in self.appended or is_in(place, self.removed):
            return True
        status = status_of(place)
        if place in self.expected:
            return status is not None
        return place in self.named and self.named[place] != (status and file_signature(status))

    def record(self, in_key: Callable[[Event], bool]) -> Record:
        """Raises `Refusal`."""
        new = {place for place, write in self.first_write.items() if write.value is None}
        self.gone = {p for p in new | self.expected if os.path.isabs(p) and not status_of(p)}
        for event in self.writes:
            self._leave(event)
        for event in self.readings:
            if self._counts(event) and not in_key(event):
                self._keep(event)
        self._check_remote()
        self._add_hints()
        self._drop_implied()
        record: Record = {"read": self.read, "left": self.left}
        if any(places.is_below(path, self.cwd) for path in self._absolute_paths()):
            record["cwd"] = self.cwd
        return {field: value for field, value in record.items() if value}

    def _name(self, event: Event) -> str:
        """A path is relative only to the directory in which the call began."""
        if event.cwd in ("", self.cwd):
            return event.name
        return places.cleaned(places.located(event.kind, event.name, event.cwd))

    def _now(self, event: Event, kind: str) -> str | None:
        return measure(kind, places.located(kind, event.name, event.cwd))

    def _leave(self, event: Event) -> None:
        kind, place = event.kind, event.place
        if kind in PATH_KINDS and kind != words.LINK:
            if self._is_temporary(place):
                return
            if event.how == words.EXPECTED and (
                place in self.appended or place in self.first_write
            ):
                return
            presence = presence_of(status_of(place))
            if presence is None or event.how == words.TOUCHED:
                kind = PRESENCE
            elif event.how == words.REMOVED:  # and made again: nothing else may be in it
                kind = LISTING if presence == A_FOLDER else PRESENCE
            elif kind == TREE and presence != A_FOLDER:
                kind = FILE
        name, now = self._name(event), self._now(event, kind)
        if kind == words.VARIABLE and now != self.first_write[place].value:
            raise unsure(f"it sets ${name}, which a hit would not do", f"${name}")
        self.left.setdefault(kind, {})[name] = now

    def _counts(self, event: Event) -> bool:
        place, how = event.place, event.how
        if event.kind == GLOB:
            return not self._is_temporary(_parent(place))
        if self._is_temporary(place):
            # That a file was looked for counts, unless it is only a step towards making it.
            made_it = place in self.first_write and place in self.made
            return event.value is None and not made_it and not self._is_temporary(_parent(place))
        if place in self.appended:  # a log, whose size may be asked for to rotate it
            only_named = how in (words.MENTIONED, words.PROBED, words.GUESSED, words.NAMED)
            if only_named or event.kind in (words.SIZE, words.TIME):
                return False
        if how == words.MENTIONED:
            return place not in self.first_write
        if how in (words.PROBED, words.GUESSED) and (
            place in self.first_write or place in self.expected
        ):
            return status_of(place) is None
        return True

    def _keep(self, event: Event) -> None:
        kind, name, value = event.kind, self._name(event), event.value
        if kind in REMOTE_KINDS and value == remote.UNREACHABLE:
            self.failed.add((kind, name))
            return
        # A remote input's value came with the answer that the call got.
        is_exact = event.how == words.PASSED or kind in REMOTE_KINDS
        now = value if is_exact else self._checked(event, name)
        if event.how == words.GUESSED and now is None:
            kind, name = words.UNNAMED, concealed(name, self.cwd)
        first = self.read.setdefault(kind, {}).setdefault(name, value)
        # No state of the world has two values at once, so such an entry is never a hit.
        for later in (value, now):
            if later != first:
                self.left.setdefault(kind, {})[name] = later

    def _checked(self, event: Event, name: str) -> str | None:
        """The value now. Raises if the call may have read content other than the recorded one."""
        if event.how != words.READ or event.kind not in (FILE, DATABASE) or event.value is None:
            return self._now(event, event.kind)
        if event.value == SPECIAL:
            raise unsure(f"it read {name}, which is not a regular file", name)
        place = event.place
        write = self.first_write.get(place)
        if event.kind == FILE and write is None and place not in self.appended:
            status = status_of(place)
            if status is None or file_signature(status) != event.signature:
                if not is_in(place, self.removed):
                    raise unsure(changed(name), name)
            elif event.settled:
                return event.value
        now = self._now(event, event.kind)
        if write is None and is_in(place, self.removed):
            return now
        if now != event.value or (place in self.appended and write is None):
            if write or place in self.appended:
                raise unsure(f"it both reads and changes {name}", name)
            raise unsure(changed(name), name)
        return now

    def _check_remote(self) -> None:
        for kind, name in self.failed:
            self.read.setdefault(kind, {}).setdefault(name, remote.UNREACHABLE)
        for side, kind in itertools.product((self.read, self.left), REMOTE_KINDS):
            for name, value in side.get(kind, {}).items():
                if value in _UNCHECKABLE:
                    url = Address.of(name).url
                    raise unsure(_UNCHECKABLE[value].format(url), url)

    def _drop_implied(self) -> None:
        """A file's content says that it is there, so a check need not ask twice."""
        for side in (self.read, self.left):
            presences = side.get(PRESENCE, {})
            for name in presences.keys() & side.get(FILE, {}).keys():
                if presences[name] == A_FILE and side[FILE][name] is not None:
                    del presences[name]
            if not presences:
                side.pop(PRESENCE, None)

    def _absolute_paths(self) -> Iterator[str]:
        for side in (self.read, self.left):
            for kind in side.keys() & PATH_KINDS:
                yield from filter(os.path.isabs, side[kind])

    def _add_hints(self) -> None:
        """What a library asked for counts if it may have made one of the paths from it."""
        for hint in self.hints:
            if hint.kind == words.DIRECTORY:  # those below it are checked in both places
                used = any(not places.is_below(path, self.cwd) for path in self._absolute_paths())
            else:
                home = places.normal(os.path.expanduser("~"))
                used = any(places.is_below(path, home) for path in self._absolute_paths())
            if used:
                self.read.setdefault(hint.kind, {}).setdefault(hint.name, hint.value)


def changed(name: str) -> str:
    return f"{name} changed while it ran"


def _parent(place: str) -> str:
    return place.rpartition("/")[0]


def is_in(place: str, places: set[str]) -> bool:
    """Whether it is one of these, or below one."""
    while places and place:
        if place in places:
            return True
        place = _parent(place)
    return False
