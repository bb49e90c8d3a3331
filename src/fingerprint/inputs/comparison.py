"""Whether work that ran elsewhere found its inputs as it would have found them here."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from .events import PATH_KINDS, SETTING, Record
from .records import changed_among, changes, items


class Comparison:
    """One for all the parts of a piece of work, so that it looks at each input once."""

    def __init__(self, waivers: Iterable[str]) -> None:
        self._waivers = tuple(waivers)
        self._compared: set[tuple[str, str, str | None]] = set()
        self._written: set[str] = set()

    def difference(self, records: list[Record], in_this_process: bool) -> str | None:
        """The first input that differs. Of this process's threads, only the settings can."""
        for record in records:
            self._written.update(name for side, _, name, _ in items(record) if side == "left")
        facts = []
        for record in records:
            for _, kind, name, value in items({"read": record.get("read", {})}):
                if name not in self._written and (kind, name, value) not in self._compared:
                    self._compared.add((kind, name, value))
                    if kind == SETTING or not in_this_process:
                        facts.append({"read": {kind: {name: value}}})
        for fact in itertools.compress(facts, changed_among(facts, self._waivers)):
            for change in changes(fact, self._waivers):
                # A file that only the workers have is theirs to read.
                if PATH_KINDS.isdisjoint(fact["read"]) or change.kind != "removed":
                    return change.path
        return None
