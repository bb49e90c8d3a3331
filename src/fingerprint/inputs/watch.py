"""The watch over one call."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterable
from typing import Any

from ..report import Refusal
from ..runs import held_locks
from . import events as words
from . import hooks, places, settings
from .account import Account
from .carriers import Charges
from .clues import Clues
from .context import Listener, current, live, unwatched, working_directory
from .events import FILE, SETTING, Event, Record, Site
from .keyed import KeyedFiles
from .measures import digest, setting_value
from .records import add_to, merged, shown
from .reporting import observed
from .spools import Spool

_RECHECK_SECONDS = 0.1
_NO_SITES: frozenset[Site] = frozenset()

_writers: dict[str, Watch] = {}  # the running call that last wrote each place
_spooling = threading.Lock()


class Watch(Listener):
    """Notes what a call reads and writes, between `__enter__` and `__exit__`.

    It hears only of code inside a `Run` that has it, and of the workers that such code starts.
    """

    def __init__(self, call: Any, lock: str = "") -> None:
        """`lock` is the name of the one that the call holds."""
        super().__init__()
        self.locks = frozenset([lock] if lock else [])
        self._call = call
        self.waivers = tuple(getattr(call, "waivers", ()))
        self._events: dict[Event, None] = {}  # since the last cut, in order and without repeats
        self._lasting: dict[Event, None] = {}
        self._carried: dict[Event, None] = {}  # into memos before it began
        self._earlier: Record = {}  # of the parts that were cut
        self._idle_record: Record | None = None  # of a part that reads nothing
        self._idle_until = 0.0
        self._waived: set[str] = set()
        self._written: set[str] = set()
        self._spool: Spool | None = None
        self._outcome: Record | Refusal | None = None
        self._doubt: Refusal | None = None

    def __enter__(self) -> Watch:
        hooks.install()
        self.parents = current() if live else ()
        self.locks = self.locks.union(held_locks(), *(p.locks for p in self.parents))
        with unwatched():
            self._begin()
        live.add(self)
        return self

    def _begin(self) -> None:
        self._pid, self.cwd, self.search_path = os.getpid(), working_directory(), list(sys.path)
        self._settings = settings.snapshot()
        self._clues = clues = Clues(self._call.graph)
        self._charges = Charges(self._call)
        self.has_carriers = bool(self._charges)
        self.wants_sites = self.has_carriers or any(p.wants_sites for p in self.parents)
        self._keyed = KeyedFiles(clues, getattr(self._call, "paths", ()), self.cwd)
        self._files = {(text,) for text in (*clues.contents, *clues.folders)}
        self.once |= self._files
        self._mentions: dict[str, Event] = {}
        if clues.strings or self._charges:
            self._mentions = {event.place: event for event in clues.mentions(self.cwd)}
            for event in self._mentions.values():
                self.take(event, _NO_SITES)
            self._lasting, self._events = self._lasting | self._events, {}
            self._take_carried()
            self._carried, self._events = self._events, {}

    @property
    def wrote_key_file(self) -> bool:
        """Whether the entry belongs under the key without the contents of its paths."""
        return self._keyed.written

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        try:
            if os.getpid() == self._pid:
                with unwatched():
                    self._end(failed=error is not None)
        finally:
            live.discard(self)
            for place in self._written:
                if _writers.get(place) is self:
                    _writers.pop(place, None)

    def _end(self, failed: bool) -> None:
        try:
            self._gather()
            self._take_carried()
            self._charges.settle()
            if not failed:  # now, before the program goes on to change the outputs
                self._outcome = self._whole()
        finally:
            if self._spool:
                with self._spool.lock:
                    self._spool.close()

    def spool(self) -> str | None:
        with _spooling:
            try:
                self._spool = self._spool or Spool()
            except OSError as error:
                self._doubt = Refusal(f"its worker processes cannot be watched ({error})")
        return self._spool.path if self._spool else None

    def take(self, event: Event, sites: frozenset[Site], remote: bool = False) -> None:
        if self._spool and not remote:
            self._drain(self._spool)  # a worker may have made the file that is now read
        if event.how in words.WRITES:
            kept = self._take_write(event)
            if kept and self._charges:
                self._charges.note(event, sites, remote)
        else:
            kept = self._take_reading(event, sites, remote)
        if kept:
            for parent in self.parents:
                parent.take(event, sites, remote)

    def _take_reading(self, event: Event, sites: frozenset[Site], remote: bool) -> bool:
        """False if it is waived, which it then is for the calls around too."""
        if event.how == words.LOST:
            self._doubt = Refusal(f"what it read could not be followed ({event.name})")
            return True
        if self._charges:
            self._charges.note(event, sites, remote)
        if self.waivers and self._is_waived(event.kind, event.place, event.name):
            return False
        # An inner call found these as this one had made them, from what this one had found.
        if event.kind == SETTING and event.how != words.HINTED:
            event = event._replace(value=setting_value(self._settings[event.name]))
        elif event.kind == words.DIRECTORY:
            event = event._replace(value=digest(self.cwd))
        self._events[event] = None
        if event.kind in (words.SOURCE, words.CODE):  # loaded once, and then kept
            self._lasting[event] = None
        return True

    def _take_write(self, event: Event) -> bool:
        place = event.place
        if event.how != words.EXPECTED and place in self._keyed.paths:
            self._keyed.wrote(place)
        if self.waivers and self._is_waived(event.kind, place, event.name):
            return False
        self._events[event] = None
        if event.how in (words.APPENDED, words.SCRATCH):
            self._lasting[event] = None
        elif event.how == words.MADE and event.kind in words.PATH_KINDS:
            self._claim(place, event.name)
            self._lasting.pop(self._mentions.get(place, event), None)
        elif event.how == words.MADE and getattr(self._call, "strict", False):
            self._doubt = Refusal(f"it changes {shown(event.kind, event.name)}")
        return True

    def _is_waived(self, kind: str, place: str, name: str) -> bool:
        name = place if kind in words.PATH_KINDS else name
        if waiver := places.waiver_of(kind, name, self.cwd, self.waivers):
            self._waived.add(waiver)
            self._idle_record = None
        return bool(waiver)

    def _claim(self, place: str, name: str) -> None:
        """If two calls write one file at once, the first would record the second's content."""
        other = _writers.get(place)
        if other and not _encloses(other, self) and not _encloses(self, other):
            other._doubt = Refusal(f"another call wrote {name} while it ran")
        if other is None or not _encloses(self, other):  # the innermost is the one to tell
            _writers[place] = self
        self.made.add(place)
        self._written.add(place)

    def _drain(self, spool: Spool) -> None:
        with spool.lock:
            for event, sites in spool.drain():
                self.take(event, sites, remote=True)

    def _gather(self) -> None:
        """Take what no hook has brought."""
        if self._spool:
            self._drain(self._spool)
        for loaded in self._clues.loaded:
            for path in map(places.cleaned, loaded()):
                base = "" if os.path.isabs(path) else self.cwd
                self.take(observed(words.PROBED, FILE, path, base), _NO_SITES)
        hinted = {e.name for e in list(self._events) if e.kind == SETTING and e.how == words.HINTED}
        self._clues.libraries |= hinted
        if self._clues.libraries:
            for name in settings.used_by(self._clues.libraries):
                event = Event(words.READ, SETTING, name, setting_value(self._settings[name]))
                self.take(event, _NO_SITES)

    def _take_carried(self) -> None:
        if self.has_carriers:
            beside = [w for w in list(live) if isinstance(w, Watch) and not _encloses(w, self)]
            for event in self._charges.news(watch._charges for watch in beside):
                self.take(event, _NO_SITES)

    def cut(self) -> Record:
        """The record of what happened since the last cut, with what lasts from before."""
        if self._idle_record is not None and not self._events and not self._spool:
            if not self._idle_record or time.monotonic() < self._idle_until:
                return self._idle_record
        with unwatched():
            idle = not self._events
            self._gather()
            events, self._events = self._events, {}
            self.made, self.once = set(), set(self._files)
            self._idle_record = None
            try:
                record = self._account(events)
                self._charges.settle()
                add_to(self._earlier, record)
            except Refusal as refusal:
                self._doubt = refusal
                raise
        if idle and not self._spool:
            self._idle_record, self._idle_until = record, time.monotonic() + _RECHECK_SECONDS
        return record

    def cut_carried(self) -> Record:
        """Right after `cut`: what has newly gone into memos, which holds for all later parts."""
        with unwatched():
            self._take_carried()
            if not self._carried and not self._events:
                return {}
            events, self._carried, self._events = self._carried | self._events, {}, {}
            try:
                return self._account(events)
            except Refusal as refusal:
                self._doubt = refusal
                raise

    def record(self) -> Record:
        """All that the call read and left. Raises `Refusal` if that cannot be known."""
        outcome = self._outcome
        if outcome is None:
            with unwatched():
                self._gather()
                self._take_carried()
                outcome = self._whole()
        if isinstance(outcome, Refusal):
            raise outcome
        return outcome

    def _whole(self) -> Record | Refusal:
        seen = self._events or self._carried or self._lasting or self._earlier or self._waived
        if not seen and not self._keyed.paths:
            return self._doubt or {}
        try:
            record = self._account([*self._carried, *self._events])
            return merged([self._earlier, record]) if self._earlier else record
        except Refusal as refusal:
            return refusal

    def _account(self, events: Iterable[Event]) -> Record:
        if self._doubt:
            raise self._doubt
        recent = [e for e in list(events) if e.kind != SETTING or e.how != words.HINTED]
        fresh = set(recent)
        lasting = [event for event in list(self._lasting) if event not in fresh]
        account = Account([*lasting, *recent], self.cwd)
        self._keyed.check_paths(account, lambda place: self._is_waived(FILE, place, place))
        record = account.record(self._keyed.covers)
        return record | {"waived": sorted(self._waived)} if self._waived else record


def _encloses(outer: Listener, inner: Listener) -> bool:
    return inner is outer or any(_encloses(outer, parent) for parent in inner.parents)
