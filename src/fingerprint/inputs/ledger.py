"""The events of one call, kept until they are made into records: of its parts, or of the whole."""

from __future__ import annotations

from collections.abc import Iterable

from ..report import Refusal
from . import events as words
from . import places
from .account import Account
from .events import FILE, Event, Record
from .keyed import KeyedFiles
from .records import add_to, merged


class Waivers:
    """The patterns in `ignore=`, and which of them were needed."""

    def __init__(self, patterns: tuple[str, ...], cwd: str) -> None:
        self._patterns, self._cwd = patterns, cwd
        self.used: set[str] = set()

    def cover(self, kind: str, name: str) -> bool:
        """A path's name is absolute."""
        if waiver := places.waiver_of(kind, name, self._cwd, self._patterns):
            self.used.add(waiver)
        return bool(waiver)


class Ledger:
    """The cost of a part's record follows that part's events, however many came before."""

    def __init__(self, keyed: KeyedFiles, waivers: Waivers, cwd: str) -> None:
        self.keyed, self.waivers, self._cwd = keyed, waivers, cwd
        self.recent: dict[Event, None] = {}  # since the last cut, in order and without repeats
        self.carried: dict[Event, None] = {}  # into memos, before the call began
        self.doubt: Refusal | None = None
        self._lasting: dict[Event, None] = {}  # part of every record
        self._mentions: dict[str, Event] = {}  # the lasting ones from the key, by place
        self._asides: dict[str, set[str]] = {words.APPENDED: set(), words.SCRATCH: set()}
        self._earlier: Record = {}  # of the parts that were cut

    def add(self, event: Event) -> bool:
        """Whether it may change the record of a part that reads nothing."""
        if (known := self._asides.get(event.how)) is not None:
            is_new = event.place not in known
            known.add(event.place)
            return is_new
        self.recent[event] = None
        if event.kind in (words.SOURCE, words.CODE):  # loaded once, and then kept
            self._lasting[event] = None
        elif event.how == words.MADE and self._mentions:
            self._lasting.pop(self._mentions.pop(event.place, event), None)
        return False

    def keep_recent(self) -> None:
        """The events so far came from the key, so they hold for every part."""
        self._mentions = {event.place: event for event in self.recent}
        self._lasting, self.recent = self._lasting | self.recent, {}

    def cut(self) -> Record:
        events, self.recent = self.recent, {}
        try:
            record = self._account(events)
            add_to(self._earlier, record)
        except Refusal as refusal:
            self.doubt = refusal
            raise
        return record

    def cut_carried(self) -> Record:
        if not self.carried and not self.recent:
            return {}
        events, self.carried, self.recent = self.carried | self.recent, {}, {}
        try:
            return self._account(events)
        except Refusal as refusal:
            self.doubt = refusal
            raise

    def whole(self) -> Record | Refusal:
        seen = self.recent or self.carried or self._lasting or self._earlier or self.waivers.used
        if not seen and not self.keyed.paths:
            return self.doubt or {}
        try:
            record = self._account([*self.carried, *self.recent])
            return merged([self._earlier, record]) if self._earlier else record
        except Refusal as refusal:
            return refusal

    def _account(self, events: Iterable[Event]) -> Record:
        if self.doubt:
            raise self.doubt
        recent = [e for e in list(events) if e.kind != words.SETTING or e.how != words.HINTED]
        fresh = set(recent) if self._lasting else ()
        lasting = [event for event in list(self._lasting) if event not in fresh]
        logs, scratch = self._asides[words.APPENDED], self._asides[words.SCRATCH]
        account = Account([*lasting, *recent], self._cwd, logs, scratch)
        self.keyed.check_paths(account, lambda place: self.waivers.cover(FILE, place))
        record = account.record(self.keyed.covers)
        return record | {"waived": sorted(self.waivers.used)} if self.waivers.used else record
