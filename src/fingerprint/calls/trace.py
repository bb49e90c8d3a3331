"""What an entry says that its call rested on, and whether that still holds."""

from __future__ import annotations

import types
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from .. import inputs
from ..explain.result import Change
from ..report import Refusal
from ..state.replay import StateRecord
from ..store.entry import Header
from .call import Call

Fresh = Callable[[Header], bool]
LAYOUT = "layout"
GENERATOR = {"generator": 1}  # the layout of an entry that holds items
_EMPTY: Mapping[str, Any] = types.MappingProxyType({})


class Policy(NamedTuple):
    """The options of a cached function or a step that enter no key."""

    fresh: Fresh | None = None
    keep: Callable[[Any], object] | None = None
    subject: Hashable = None  # tells functions of one name apart, so that each gets its warnings
    layout: dict[str, Any] | None = None  # how a step is cut up. An entry serves only its own
    logs_its_miss: bool = False  # a step is a hit after all, unless it calls `Attempt.missed`
    mmap_mode: str | None = None  # in which arrays are mapped, as numpy spells it


class Computed(NamedTuple):
    """What a run gave."""

    value: Any
    refusal: Refusal | None = None  # what stands against storing it
    is_whole: bool = True  # if not, it is not stored, and no warning is due
    is_variant: bool = False  # even without a trace, since release 0.1 would misread it
    fields: Mapping[str, Any] = _EMPTY  # for its entry's header
    saved: float = 0.0  # the seconds that its reused rows had taken
    remark: str = ""  # for the end of its line in the log
    files: tuple[str, ...] = ()  # in the store's work folder, for its entry to take over


class Trace:
    def __init__(self, header: Header) -> None:
        self._header = header
        self.inputs: inputs.Record = header.get("inputs", {})
        self.layout: dict[str, Any] = {}
        self.state: StateRecord | None = None  # for an old entry, whose call nothing watched
        if header.get("watched"):
            self.state = dict(header.get("state", ()))
            self.layout = self.state.pop(LAYOUT, {})

    def objections(self, call: Call, policy: Policy, first: bool = False) -> list[Change]:
        """Why the entry cannot serve. A hit is when there are none. With `first`, one will do."""
        if policy.fresh and not policy.fresh(self._header):
            return [Change(call.name, "expired", "its entry has expired")]
        layout = policy.layout or {}
        if self.layout == layout or (self.state is None and layout != GENERATOR):
            return self.changes(call, first)
        names = [name for name in self.layout | layout if self.layout.get(name) != layout.get(name)]
        found = [Change(name, "content", "changed") for name in sorted(names)]
        return found if first else found + self.changes(call)

    def changes(self, call: Call, first: bool = False) -> list[Change]:
        """What is not as the entry's call found it, in the program's state and outside it."""
        if self.state is None:
            cause = "its entry is an old one, with no record of the state that the call changes"
            return [Change(call.name, "content", cause)] if call.may_change_state else []
        found = list(call.objections(self.state))
        if self.inputs and not (first and found):
            found += inputs.changes(self.inputs, call.waivers, first=first)
        return found
