"""What `fingerprint run` prints at the end, from the lines of its journal."""

from __future__ import annotations

import collections
import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..explain.text import printable

_MOST_CAUSES = 5
_WIDEST_NAME = 40
_EVENTS = {"hit": "hits", "miss": "misses", "uncached": "uncached"}  # with their plurals


@dataclass
class _Totals:
    events: collections.Counter[str] = field(default_factory=collections.Counter)
    causes: dict[str, None] = field(default_factory=dict)  # in order, each once
    notices: dict[str, None] = field(default_factory=dict)
    saved: float = 0.0

    def counts(self) -> str:
        return ", ".join(
            f"{self.events[event]:,} {event if self.events[event] == 1 else plural}"
            for event, plural in _EVENTS.items()
            if self.events[event]
        )


def summary(journal: Iterable[bytes]) -> str:
    whole = _Totals()
    steps: dict[str, _Totals] = collections.defaultdict(_Totals)
    unreached: dict[str, str] = {}
    for line in journal:
        try:
            note = json.loads(line)
        except ValueError:  # cut short by a full disk
            continue
        if note["event"] == "unreached":
            unreached[note["name"]] = note["causes"][0]
            continue
        step = steps[note["name"]]
        if note["event"] == "remark":
            step.notices |= dict.fromkeys(note["causes"])
            continue
        step.causes |= dict.fromkeys(note.get("causes", ()))
        for totals in (step, whole):
            totals.events[note["event"]] += 1
            totals.saved += note.get("saved") or 0.0

    if whole.events:
        lines = [f"fingerprint: {whole.counts()}; {_duration(whole.saved)} saved"]
    else:
        lines = ["fingerprint: no step went through the cache"]
    width = min(max(map(len, steps), default=0), _WIDEST_NAME)
    for name, step in steps.items():
        saved = f"; {_duration(step.saved)} saved" if step.saved else ""
        lines.append(f"  {name:{width}}  {step.counts()}{saved}".rstrip())
        lines += [f"      {cause}" for cause in list(step.causes)[:_MOST_CAUSES]]
        if len(step.causes) > _MOST_CAUSES:
            lines.append(f"      … and {len(step.causes) - _MOST_CAUSES} more")
        lines += [f"      {notice}" for notice in step.notices]
    lines += [f"  {python} ran without the cache: {cause}" for python, cause in unreached.items()]
    return "\n".join(printable(line) for line in lines)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
