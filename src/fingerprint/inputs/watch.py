"""The watch over one call."""

from __future__ import annotations

import os
import sys
import threading
import time
from typing import Any, NamedTuple

from ..report import Refusal
from ..rules import index
from ..runs import held_locks
from . import events as words
from . import hooks, settings
from .carriers import Charges
from .clues import Clues
from .context import Listener, current, live, unwatched, working_directory
from .events import FILE, SETTING, Event, Record, Site
from .keyed import KeyedFiles
from .ledger import Ledger, Waivers
from .measures import digest, setting_value
from .places import cleaned
from .records import shown
from .reporting import observed
from .spools import Spool

_RECHECK_SECONDS = 0.1
_NO_SITES: frozenset[Site] = frozenset()

_writers: dict[str, Watch] = {}  # the running call that last wrote each place
_spooling = threading.Lock()


class _Start(NamedTuple):
    """The process as the call found it."""

    pid: int
    cwd: str
    settings: dict[str, Any]


class _Idle(NamedTuple):
    """The record of a part that reads nothing, and until when it can be given out again."""

    record: Record
    until: float


class Watch(Listener):
    """Notes what a call reads and writes, between `__enter__` and `__exit__`.

    It hears only of code inside a `Run` that has it, and of the workers that such code starts.
    """

    def __init__(self, call: Any, lock: str = "") -> None:
        """`lock` is the name of the one that the call holds."""
        super().__init__()
        self.locks = frozenset([lock] if lock else [])
        self.waivers = tuple(getattr(call, "waivers", ()))
        self._call = call
        self._idle: _Idle | None = None
        self._spool: Spool | None = None
        self._written: set[str] = set()
        self._outcome: Record | Refusal | None = None

    def __enter__(self) -> Watch:
        hooks.prepare()
        self.parents = current() if live else ()
        self.locks = self.locks.union(held_locks(), *(p.locks for p in self.parents))
        with unwatched():
            self._begin()
        live.add(self)
        return self

    def _begin(self) -> None:
        cwd, self.search_path = working_directory(), list(sys.path)
        self._start = _Start(os.getpid(), cwd, settings.snapshot())
        self._clues = clues = Clues(self._call.graph)
        self._charges = Charges(self._call)
        self.wants_sites = self.has_carriers or any(p.wants_sites for p in self.parents)
        keyed = KeyedFiles(clues, getattr(self._call, "paths", ()), cwd)
        self._ledger = ledger = Ledger(keyed, Waivers(self.waivers, cwd), cwd)
        self._forget_part()
        if clues.strings or self._charges:
            for event in clues.mentions(cwd):
                self.take(event, _NO_SITES)
            ledger.keep_recent()
            self._take_carried()
            ledger.carried, ledger.recent = ledger.recent, {}

    def _forget_part(self) -> None:
        self.made = set()
        self.once = {(text,) for text in (*self._clues.contents, *self._clues.folders)}

    @property
    def has_carriers(self) -> bool:
        return bool(self._charges)

    @property
    def wrote_key_file(self) -> bool:
        """Whether the entry belongs under the key without the contents of its paths."""
        return self._ledger.keyed.written

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        try:
            if os.getpid() == self._start.pid:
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
                self._outcome = self._ledger.whole()
        finally:
            index.flush()
            if self._spool:
                with self._spool.lock:
                    self._spool.close()

    def spool(self) -> str | None:
        with _spooling:
            try:
                self._spool = self._spool or Spool()
            except OSError as error:
                self._refuse(f"its worker processes cannot be watched ({error})")
        return self._spool.path if self._spool else None

    def _refuse(self, cause: str) -> None:
        self._ledger.doubt, self._idle = Refusal(cause), None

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
            self._refuse(f"what it read could not be followed ({event.name})")
            return True
        if self._charges:
            self._charges.note(event, sites, remote)
        if self.waivers and self._is_waived(event):
            return False
        # An inner call found these as this one had made them, from what this one had found.
        if event.kind == SETTING and event.how != words.HINTED:
            event = event._replace(value=setting_value(self._start.settings[event.name]))
        elif event.kind == words.DIRECTORY:
            event = event._replace(value=digest(self._start.cwd))
        self._ledger.add(event)
        return True

    def _take_write(self, event: Event) -> bool:
        place, keyed = event.place, self._ledger.keyed
        if event.how != words.EXPECTED and place in keyed.paths:
            keyed.wrote(place)
        if self.waivers and self._is_waived(event):
            return False
        if self._ledger.add(event):
            self._idle = None
        if event.how == words.MADE and event.kind in words.PATH_KINDS:
            self._claim(place, event.name)
        elif event.how == words.MADE and event.kind not in words.REMOTE_KINDS:
            if getattr(self._call, "strict", False):
                self._refuse(f"it changes {shown(event.kind, event.name)}")
        return True

    def _is_waived(self, event: Event) -> bool:
        waivers = self._ledger.waivers
        known = len(waivers.used)
        name = event.place if event.kind in words.PATH_KINDS else event.name
        is_covered = waivers.cover(event.kind, name)
        if len(waivers.used) > known:
            self._idle = None
        return is_covered

    def _claim(self, place: str, name: str) -> None:
        """If two calls write one file at once, the first would record the second's content."""
        other = _writers.get(place)
        if other and not _encloses(other, self) and not _encloses(self, other):
            other._refuse(f"another call wrote {name} while it ran")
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
        clues, start = self._clues, self._start
        for loaded in clues.loaded:
            for path in map(cleaned, loaded()):
                base = "" if os.path.isabs(path) else start.cwd
                self.take(observed(words.PROBED, FILE, path, base), _NO_SITES)
        recent = list(self._ledger.recent)
        clues.libraries |= {e.name for e in recent if e.kind == SETTING and e.how == words.HINTED}
        if clues.libraries:
            for name in settings.used_by(clues.libraries):
                event = Event(words.READ, SETTING, name, setting_value(start.settings[name]))
                self.take(event, _NO_SITES)

    def _take_carried(self) -> None:
        if self._charges:
            beside = [w for w in list(live) if isinstance(w, Watch) and not _encloses(w, self)]
            for event in self._charges.news(watch._charges for watch in beside):
                self.take(event, _NO_SITES)

    def cut(self) -> Record:
        """The record of what happened since the last cut, with what lasts from before."""
        idle, ledger = self._idle, self._ledger
        if idle and not ledger.recent and not self._spool:
            if not idle.record or time.monotonic() < idle.until:
                return idle.record
        with unwatched():
            read_nothing, self._idle = not ledger.recent, None
            self._gather()
            self._forget_part()
            record = ledger.cut()
            self._charges.settle()
        if read_nothing and not self._spool:
            self._idle = _Idle(record, time.monotonic() + _RECHECK_SECONDS)
        return record

    def cut_carried(self) -> Record:
        """Right after `cut`: what has newly gone into memos, which holds for all later parts."""
        with unwatched():
            self._take_carried()
            return self._ledger.cut_carried()

    def record(self) -> Record:
        """All that the call read and left. Raises `Refusal` if that cannot be known."""
        outcome = self._outcome
        if outcome is None:
            with unwatched():
                self._gather()
                self._take_carried()
                outcome = self._ledger.whole()
        if isinstance(outcome, Refusal):
            raise outcome
        return outcome


def _encloses(outer: Listener, inner: Listener) -> bool:
    return inner is outer or any(_encloses(outer, parent) for parent in inner.parents)
